import { Button } from "@mantine/core";
import { Database, Plus, Upload as UploadIcon } from "lucide-react";
import { useState } from "react";
import { useNavigate, useParams, useSearchParams } from "react-router";

import { pathOf } from "../api/client";
import { quoteName, runSql } from "../api/sql";
import { t } from "../i18n";
import { useUser } from "../shell/user";
import { NameDialog, useDialog } from "../ui/Dialog";
import { Empty, Page } from "../ui/Page";
import { TablePage } from "./TablePage";
import { Tree } from "./Tree";
import { Upload } from "./Upload";

export default function Catalog() {
  const [{ database, table }, [search, setSearch], navigate] = [useParams(), useSearchParams(), useNavigate()];
  const [{ canEdit }, [dialog, open], [dropped, setDropped]] = [useUser(), useDialog(), useState<File>()];
  const show = (...names: string[]) => void navigate(pathOf("catalog", ...names));
  const upload = (file?: File) => {
    setDropped(file);
    setSearch({ upload: "" });
  };
  const create = async (name: string) => {
    await runSql({ sql: `create database ${quoteName(name)}` });
    show(name);
  };
  const actions = (
    <>
      <Button
        variant="default"
        leftSection={<Plus />}
        onClick={() =>
          open((close) => (
            <NameDialog title={t("New database")} action={t("Create")} onSubmit={create} onClose={close} />
          ))
        }
      >
        {t("New database")}
      </Button>
      <Button leftSection={<UploadIcon />} onClick={() => upload()}>
        {t("Upload a file")}
      </Button>
    </>
  );
  return (
    <Page title={t("Data")} actions={canEdit && actions}>
      <div
        className="row fill"
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => {
          event.preventDefault();
          if (canEdit && event.dataTransfer.files[0]) upload(event.dataTransfer.files[0]);
        }}
      >
        <Tree database={database} table={table} onTable={show} />
        {database && table ? (
          <TablePage key={`${database}.${table}`} database={database} table={table} />
        ) : (
          <Empty
            icon={Database}
            title={t("Choose a table")}
            hint={canEdit ? t("Or drop a file here to make one.") : ""}
          />
        )}
      </div>
      {search.has("upload") && (
        <Upload dropped={dropped} database={database} onOpen={show} onClose={() => setSearch({})} />
      )}
      {dialog}
    </Page>
  );
}
