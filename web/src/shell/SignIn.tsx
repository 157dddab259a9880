import { Button, Center, Group, PasswordInput, Stack, Text, TextInput, Title } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";

import { api } from "../api/client";
import { locale, switchLanguage, t } from "../i18n";
import { submitting } from "../ui/Dialog";
import { Failure } from "../ui/Loaded";
import logo from "./logo.svg";

export function SignIn() {
  const [name, setName] = useInputState("");
  const [password, setPassword] = useInputState("");
  const signIn = useMutation({
    mutationFn: () => api.POST("/api/login", { body: { name, password } }),
    // Nothing that another user fetched may stay.
    onSuccess: () => location.reload(),
  });
  return (
    <Center component="main" h="100%" bg="var(--raised)">
      <form className="card" onSubmit={submitting(signIn.mutate)}>
        <Stack w={360} p={28}>
          <Group gap={10}>
            <img src={logo} alt="" width={32} height={32} />
            <Title fz={20} flex={1}>
              Lakemill
            </Title>
            <Button variant="subtle" onClick={switchLanguage}>
              {locale === "en" ? "中文" : "English"}
            </Button>
          </Group>
          <TextInput
            size="sm"
            label={t("User name")}
            autoComplete="username"
            autoFocus
            value={name}
            onChange={setName}
          />
          <PasswordInput
            size="sm"
            label={t("Password")}
            autoComplete="current-password"
            value={password}
            onChange={setPassword}
          />
          <Failure error={signIn.error} />
          <Button size="sm" type="submit" loading={signIn.isPending}>
            {t("Sign in")}
          </Button>
          <Text c="dimmed" size="xs">
            {t("No password yet? Open the link that the server printed when it started.")}
          </Text>
        </Stack>
      </form>
    </Center>
  );
}
