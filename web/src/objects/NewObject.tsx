import { Button } from "@mantine/core";
import { Plus } from "lucide-react";
import { useNavigate } from "react-router";

import { t } from "../i18n";
import { NameDialog, useDialog } from "../ui/Dialog";
import { type DocumentKind, KINDS, linkTo } from "./kinds";
import { saveObject } from "./store";

interface Props {
  kind: DocumentKind;
  text?: string;
  label?: string;
  variant?: string;
}

export function NewObject({ kind, text = KINDS[kind].blank, label = KINDS[kind].create, variant }: Props) {
  const [navigate, [dialog, open]] = [useNavigate(), useDialog()];
  const create = async (name: string) => {
    await saveObject(kind, name, text);
    await navigate(linkTo(kind, name));
  };
  const ask = () =>
    open((close) => <NameDialog title={KINDS[kind].create} action={t("Create")} onSubmit={create} onClose={close} />);
  return (
    <>
      <Button variant={variant} leftSection={<Plus />} onClick={ask}>
        {label}
      </Button>
      {dialog}
    </>
  );
}
