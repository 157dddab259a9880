import { Alert, Button, Table, Text, TextInput, PasswordInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { Plus } from "lucide-react";
import { useState } from "react";

import { api, dataOf } from "../api/client";
import { useAction, useFetched } from "../api/hooks";
import { t } from "../i18n";
import { time } from "../i18n/format";
import { Dialog, useDialog } from "../ui/Dialog";
import { CountInput } from "../ui/Fields";
import { Loaded } from "../ui/Loaded";
import { Page, Section } from "../ui/Page";

export default function Account() {
  const [tokens, [dialog, open], [secret, setSecret]] = [
    useFetched(["tokens"], () => api.GET("/api/tokens")),
    useDialog(),
    useState(""),
  ];
  const revoke = useAction((id: number) => api.DELETE("/api/tokens/{id}", { params: { path: { id } } }));
  const body = tokens.data?.map(({ id, name, created_at, expires_at }) => [
    name,
    time(created_at),
    expires_at ? time(expires_at) : "–",
    <Button variant="default" onClick={() => revoke.mutate(id)}>
      {t("Revoke")}
    </Button>,
  ]);
  const change = (
    <Button variant="default" onClick={() => open((close) => <PasswordDialog onClose={close} />)}>
      {t("Change the password")}
    </Button>
  );
  const create = (
    <Button leftSection={<Plus />} onClick={() => open((close) => <TokenDialog onMade={setSecret} onClose={close} />)}>
      {t("New token")}
    </Button>
  );
  return (
    <Page title={t("Password and tokens")} isPadded>
      <Section title={t("Password")} actions={change}>
        <Text size="sm" c="dimmed" p="sm">
          {t("A change signs you out of every browser.")}
        </Text>
      </Section>
      <Section title={t("API tokens")} actions={create}>
        <Text size="sm" c="dimmed" p="sm">
          {t("A token has your rights, over HTTP, from Python and as a PostgreSQL password.")}
        </Text>
        {secret && (
          <Alert radius={0} title={t("Copy it now. It is not shown again.")}>
            <pre className="printed" style={{ userSelect: "all" }}>
              {secret}
            </pre>
          </Alert>
        )}
        <Loaded query={tokens}>
          {({ length }) =>
            length > 0 && (
              <Table
                horizontalSpacing="sm"
                data={{ head: [t("Name"), t("Created"), t("Expires"), t("Actions")], body }}
              />
            )
          }
        </Loaded>
      </Section>
      {dialog}
    </Page>
  );
}

function PasswordDialog({ onClose }: { onClose: () => void }) {
  const [[current, setCurrent], [fresh, setFresh]] = [useInputState(""), useInputState("")];
  return (
    <Dialog
      title={t("Change the password")}
      action={t("Save")}
      onSubmit={() => api.PUT("/api/me/password", { body: { current, new: fresh } })}
      onClose={onClose}
    >
      <PasswordInput
        label={t("Current password, if you have one")}
        autoComplete="current-password"
        data-autofocus
        value={current}
        onChange={setCurrent}
      />
      <PasswordInput label={t("New password")} autoComplete="new-password" value={fresh} onChange={setFresh} />
    </Dialog>
  );
}

function TokenDialog({ onMade, onClose }: { onMade: (secret: string) => void; onClose: () => void }) {
  const [[name, setName], [days, setDays]] = [useInputState(""), useState<number | undefined>(90)];
  const create = async () => onMade((await dataOf(api.POST("/api/tokens", { body: { name, days } }))).secret ?? "");
  return (
    <Dialog title={t("New token")} action={t("Create")} onSubmit={create} onClose={onClose}>
      <TextInput label={t("Name")} required withAsterisk={false} data-autofocus value={name} onChange={setName} />
      <CountInput
        label={t("Days until it expires")}
        placeholder={t("For ever")}
        min={1}
        value={days}
        onChange={setDays}
      />
    </Dialog>
  );
}
