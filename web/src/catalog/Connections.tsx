import { Button, Group, Text, TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { Cable, Pencil, Plus, Table2, Trash2 } from "lucide-react";
import { useState } from "react";

import { api } from "../api/client";
import { remoteTablesQuery, useObjectNames } from "../api/hooks";
import { quoteName } from "../api/sql";
import { t } from "../i18n";
import { deleteObject, readObject, saveObject } from "../objects/store";
import { assign, editing, readYaml } from "../objects/yaml";
import { useUser } from "../shell/user";
import { DeleteDialog, Dialog, useDialog } from "../ui/Dialog";
import { NewPassword } from "../ui/Fields";
import { IconButton } from "../ui/IconButton";
import { Loaded } from "../ui/Loaded";
import { Empty, Note, Page, Section } from "../ui/Page";
import { RunState } from "../ui/RunState";
import { Queried } from "./TablePage";

export default function Connections() {
  const [{ isAdministrator }, [dialog, open], names] = [useUser(), useDialog(), useObjectNames("connection")];
  const create = (
    <Button leftSection={<Plus />} onClick={() => open((close) => <ConnectionDialog onClose={close} />)}>
      {t("New connection")}
    </Button>
  );
  return (
    <Page title={t("Connections")} actions={isAdministrator && create} isPadded={names.length > 0}>
      {names.length === 0 && (
        <Empty
          icon={Cable}
          title={t("Nothing here yet")}
          hint={t(
            "Connect MySQL, MariaDB, PostgreSQL or SQLite. Flows read and write their tables, and SQL reads them as connection.schema.table.",
          )}
        />
      )}
      {names.map((name) => (
        <Connection key={name} name={name} />
      ))}
      {dialog}
    </Page>
  );
}

function Connection({ name }: { name: string }) {
  const [{ isAdministrator }, [dialog, open], [shown, show]] = [useUser(), useDialog(), useState<string>()];
  const saved = useQuery({ queryKey: ["connection", name], queryFn: () => readObject("connection", name) }).data;
  const tables = useQuery(remoteTablesQuery(name));
  const askToDelete = () =>
    open((close) => (
      <DeleteDialog
        name={name}
        hint={t("Its password is deleted too. What reads it will fail.")}
        onSubmit={() => deleteObject("connection", name)}
        onClose={close}
      />
    ));
  const actions = (
    <>
      <Note>{saved && readYaml<{ url: string }>(saved.text).url}</Note>
      {tables.isFetched && (
        <Text size="xs" span flex="none">
          <RunState state={tables.error ? "failed" : "succeeded"} label={tables.error ? t("Failed") : t("Connected")} />
        </Text>
      )}
      <Button variant="default" loading={tables.isFetching} onClick={() => void tables.refetch()}>
        {t("Test")}
      </Button>
      {isAdministrator && (
        <Group gap={0} wrap="nowrap">
          <IconButton
            icon={Pencil}
            label={t("Edit")}
            onClick={() => open((close) => <ConnectionDialog saved={saved} onClose={close} />)}
          />
          <IconButton icon={Trash2} label={t("Delete")} onClick={askToDelete} />
        </Group>
      )}
    </>
  );
  return (
    <Section title={name} actions={actions}>
      <Loaded query={tables}>
        {(all) => (
          <div className="row" style={{ height: 260 }}>
            <div className="side scroll" style={{ width: 260, padding: 6 }}>
              {all.map((parts) => (
                <button
                  key={quoteName(...parts)}
                  className="item"
                  aria-current={shown === quoteName(name, ...parts) || undefined}
                  onClick={() => show(quoteName(name, ...parts))}
                >
                  <Table2 />
                  <span className="clip">{parts.join(".")}</span>
                </button>
              ))}
            </div>
            <div className="column fill">
              {shown ? (
                <Queried sql={`select * from ${shown} limit 200`} limit={200} />
              ) : (
                <Empty icon={Table2} title={all.length ? t("Choose a table") : t("No tables")} />
              )}
            </div>
          </div>
        )}
      </Loaded>
      {dialog}
    </Section>
  );
}

function ConnectionDialog({
  saved,
  onClose,
}: {
  saved?: { name: string; text: string; version: number };
  onClose: () => void;
}) {
  const [[name, setName], [password, setPassword]] = [useInputState(saved?.name ?? ""), useInputState("")];
  const [url, setUrl] = useInputState(readYaml<{ url: string }>(saved?.text ?? "").url ?? "");
  async function save(): Promise<void> {
    await saveObject(
      "connection",
      name,
      editing((file) => assign(file, [], { url: url.trim() }))(saved?.text ?? "url:"),
      saved?.version,
    );
    if (password) await api.PUT("/api/connections/{name}/password", { params: { path: { name } }, body: { password } });
  }
  return (
    <Dialog title={saved?.name ?? t("New connection")} action={t("Save")} size={520} onSubmit={save} onClose={onClose}>
      {!saved && (
        <TextInput label={t("Name")} required withAsterisk={false} data-autofocus value={name} onChange={setName} />
      )}
      <TextInput
        label="URL"
        description="mysql://user@host:3306/database · postgres://… · sqlite:///path"
        required
        withAsterisk={false}
        autoComplete="off"
        value={url}
        onChange={setUrl}
      />
      <NewPassword isReplacing={Boolean(saved)} value={password} onChange={setPassword} />
      <Text size="xs" c="dimmed">
        {t("Every user can read what this account can, and editors can write what it can.")}
      </Text>
    </Dialog>
  );
}
