import { Button, Checkbox, Group, Table, TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { Pencil, Plus, Trash2 } from "lucide-react";
import { useState } from "react";

import { api, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { sameName } from "../api/values";
import { t } from "../i18n";
import { ROLES } from "../shell/user";
import { DeleteDialog, Dialog, useDialog } from "../ui/Dialog";
import { Choice, NewPassword } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";

type User = Schema["User"];

export default function Users() {
  const [users, [dialog, open]] = [useFetched(["users"], () => api.GET("/api/users")), useDialog()];
  const edit = (user?: User) => open((close) => <UserDialog user={user} others={users.data ?? []} onClose={close} />);
  function askToDelete(name: string): void {
    const remove = () => api.DELETE("/api/users/{name}", { params: { path: { name } } });
    open((close) => (
      <DeleteDialog name={name} hint={t("Their tokens stop working at once.")} onSubmit={remove} onClose={close} />
    ));
  }
  const body = users.data?.map((user) => [
    user.name,
    ROLES[user.role],
    user.role === "administrator" || (user.python && user.role === "editor") ? t("Allowed") : "–",
    <Group gap={2}>
      <IconButton icon={Pencil} label={t("Edit")} onClick={() => edit(user)} />
      <IconButton icon={Trash2} label={t("Delete")} onClick={() => askToDelete(user.name)} />
    </Group>,
  ]);
  const create = (
    <Button leftSection={<Plus />} onClick={() => edit()}>
      {t("New user")}
    </Button>
  );
  return (
    <Page title={t("Users")} actions={create}>
      <Loaded query={users}>
        {() => (
          <div className="scroll">
            <Table
              horizontalSpacing="md"
              stickyHeader
              data={{ head: [t("User name"), t("Role"), "Python", t("Actions")], body }}
            />
          </div>
        )}
      </Loaded>
      {dialog}
    </Page>
  );
}

function UserDialog({ user, others, onClose }: { user?: User; others: User[]; onClose: () => void }) {
  const [[name, setName], [password, setPassword]] = [useInputState(user?.name ?? ""), useInputState("")];
  const [[role, setRole], [python, setPython]] = [
    useState(user?.role ?? "viewer"),
    useInputState(user?.python ?? false),
  ];
  async function save(): Promise<void> {
    if (!user && others.some((other) => sameName(other.name, name))) throw new Error(t("Another user has this name."));
    await api.PUT("/api/users/{name}", {
      params: { path: { name } },
      body: { role, python, password: password || undefined },
    });
  }
  return (
    <Dialog title={user?.name ?? t("New user")} action={t("Save")} onSubmit={save} onClose={onClose}>
      {!user && (
        <TextInput
          label={t("User name")}
          required
          withAsterisk={false}
          data-autofocus
          autoComplete="off"
          value={name}
          onChange={setName}
        />
      )}
      <NewPassword isReplacing={Boolean(user)} value={password} onChange={setPassword} />
      <Choice label={t("Role")} options={ROLES} value={role} onChange={setRole} />
      {role === "editor" && (
        <Checkbox
          label={t("May run Python cells")}
          description={t("Python has all the rights of the server's own account.")}
          checked={python}
          onChange={setPython}
        />
      )}
    </Dialog>
  );
}
