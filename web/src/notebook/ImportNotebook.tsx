import { Button, FileButton } from "@mantine/core";
import { Upload } from "lucide-react";
import { useNavigate } from "react-router";

import { api } from "../api/client";
import { t } from "../i18n";
import { linkTo } from "../objects/kinds";
import { NameDialog, useDialog } from "../ui/Dialog";

export function ImportNotebook() {
  const [navigate, [dialog, open]] = [useNavigate(), useDialog()];
  function ask(file: File): void {
    const save = async (name: string) => {
      await api.PUT("/api/notebooks/{name}/ipynb", {
        params: { path: { name } },
        body: JSON.parse(await file.text()) as never,
      });
      await navigate(linkTo("notebook", name));
    };
    open((close) => (
      <NameDialog
        title={t("Import .ipynb")}
        action={t("Import")}
        initial={file.name.replace(/\.ipynb$/, "")}
        onSubmit={save}
        onClose={close}
      />
    ));
  }
  return (
    <>
      <FileButton accept=".ipynb" onChange={(file) => file && ask(file)}>
        {(props) => (
          <Button variant="default" leftSection={<Upload />} {...props}>
            {t("Import .ipynb")}
          </Button>
        )}
      </FileButton>
      {dialog}
    </>
  );
}
