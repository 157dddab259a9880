import { Alert, Button, Group, Menu } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { Code, Copy, Ellipsis, History, Pencil, Trash2 } from "lucide-react";
import { type ComponentType, type ReactNode, useEffect, useSyncExternalStore } from "react";
import { useNavigate, useParams } from "react-router";

import { api } from "../api/client";
import { ONCE, useAction } from "../api/hooks";
import { t } from "../i18n";
import { useUser } from "../shell/user";
import { DeleteDialog, NameDialog, useDialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { Failure, Loaded } from "../ui/Loaded";
import { Note, Page } from "../ui/Page";
import { Draft } from "./Draft";
import { type DocumentKind, KINDS, linkTo } from "./kinds";
import { deleteObject, readObject, saveObject } from "./store";
import { TextDialog, Versions } from "./Versions";

export interface DocumentProps {
  draft: Draft;
  text: string;
}

/** Opens the object that the address names, and keeps it saved. */
export function OpenDocument({ kind, view }: { kind: DocumentKind; view: ComponentType<DocumentProps> }) {
  const name = useParams().name!;
  const open = async () => {
    const current = await readObject(kind, name);
    return new Draft(kind, current.name, current);
  };
  const opened = useQuery({ queryKey: ["draft", kind, name], queryFn: open, ...ONCE });
  return <Loaded query={opened}>{(draft) => <Saving key={name} draft={draft} view={view} />}</Loaded>;
}

function Saving({ draft, view: View }: { draft: Draft; view: ComponentType<DocumentProps> }) {
  const { text } = useSyncExternalStore(draft.subscribe, () => draft.state);
  useWindowEvent("beforeunload", (event) => void (draft.isSaved || event.preventDefault()));
  useEffect(() => {
    draft.autosave();
    return draft.autosave;
  }, [draft]);
  return <View draft={draft} text={text} />;
}

interface PageProps {
  draft: Draft;
  actions?: ReactNode;
  /** Further items of the page's menu. */
  menu?: ReactNode;
  children: ReactNode;
}

export function DocumentPage({ draft, actions, menu, children }: PageProps) {
  const [{ kind, name }, { canEdit }, navigate, [dialog, open]] = [draft, useUser(), useNavigate(), useDialog()];
  const keepMine = useAction(() => draft.keepMine());
  const rename = async (to: string) => {
    await draft.save();
    await api.POST("/api/objects/{kind}/{name}/rename", { params: { path: { kind, name } }, body: { to } });
    await navigate(linkTo(kind, to), { replace: true });
  };
  const copy = async (to: string) => {
    await saveObject(kind, to, draft.state.text);
    if (draft.hasConflict) await draft.discard();
    await navigate(linkTo(kind, to));
  };
  const remove = async () => {
    await deleteObject(kind, name);
    draft.forget();
    await navigate(`/${kind}s`);
  };
  const askToCopy = () =>
    open((close) => (
      <NameDialog title={t("Save a copy")} action={t("Save")} initial={`${name}_2`} onSubmit={copy} onClose={close} />
    ));
  const askToRename = () =>
    open((close) => (
      <NameDialog title={t("Rename")} action={t("Rename")} initial={name} onSubmit={rename} onClose={close} />
    ));
  const askToDelete = () =>
    open((close) => (
      <DeleteDialog
        name={name}
        hint={t("Its versions are kept, and return with a new one of the same name.")}
        onSubmit={remove}
        onClose={close}
      />
    ));
  const unsaved = draft.state.error || !canEdit ? t("Not saved") : t("Saving…");
  return (
    <Page
      title={name}
      parent={{ label: KINDS[kind].plural, to: `/${kind}s` }}
      status={<Note>{draft.isSaved ? t("Saved") : unsaved}</Note>}
      actions={
        <>
          {actions}
          <Menu>
            <Menu.Target>
              <IconButton icon={Ellipsis} label={t("More")} />
            </Menu.Target>
            <Menu.Dropdown>
              {menu}
              <Menu.Item
                leftSection={<History />}
                onClick={() => open((close) => <Versions draft={draft} onClose={close} />)}
              >
                {t("Versions")}
              </Menu.Item>
              {canEdit && (
                <>
                  {kind !== "worksheet" && (
                    <Menu.Item
                      leftSection={<Code />}
                      onClick={() => open((close) => <TextDialog draft={draft} onClose={close} />)}
                    >
                      {t("Edit as text")}
                    </Menu.Item>
                  )}
                  {kind !== "workflow" && kind !== "flow" && (
                    <Menu.Item leftSection={<Pencil />} onClick={askToRename}>
                      {t("Rename")}
                    </Menu.Item>
                  )}
                  <Menu.Item leftSection={<Copy />} onClick={askToCopy}>
                    {t("Save a copy")}
                  </Menu.Item>
                  <Menu.Divider />
                  <Menu.Item c="var(--mantine-color-error)" leftSection={<Trash2 />} onClick={askToDelete}>
                    {t("Delete")}
                  </Menu.Item>
                </>
              )}
            </Menu.Dropdown>
          </Menu>
        </>
      }
    >
      {draft.hasConflict ? (
        <Alert color="yellow" radius={0} p="xs" flex="none">
          <Group gap="xs">
            <span className="fill">
              {t("A newer version was saved elsewhere. Neither is lost, whichever you choose.")}
            </span>
            <Button variant="default" onClick={askToCopy}>
              {t("Save mine as a copy")}
            </Button>
            <Button variant="default" onClick={() => keepMine.mutate()}>
              {t("Save mine as the newest")}
            </Button>
          </Group>
        </Alert>
      ) : (
        canEdit && <Failure error={draft.state.error} radius={0} />
      )}
      {children}
      {dialog}
    </Page>
  );
}
