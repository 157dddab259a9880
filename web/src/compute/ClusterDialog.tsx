import { TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { useState } from "react";

import { api, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { t } from "../i18n";
import { changeObject, saveObject } from "../objects/store";
import { assign, editing } from "../objects/yaml";
import { Dialog } from "../ui/Dialog";
import { Choice } from "../ui/Fields";
import { described, typeOf, TYPES } from "./sizes";

interface Props {
  existing?: Schema["ClusterState"];
  /** A built-in cluster has none until it is changed. */
  hasFile?: boolean;
  onClose: () => void;
}

export function ClusterDialog({ existing, hasFile, onClose }: Props) {
  const [name, setName] = useInputState(existing?.name ?? "");
  const [[size, setSize], [type, setType]] = [useState(hasFile ? "" : "x-small"), useState(typeOf(existing?.size))];
  const sizes = useFetched(["sizes"], () => api.GET("/api/cluster-sizes")).data ?? [];
  const labelOf = (own: Schema["NamedSize"]) =>
    `${own.name.replace(/\b\w/g, (first) => first.toUpperCase())} · ${described(own.size)}`;
  const change = editing((file) => {
    if (size) assign(file, [], { size, threads: undefined, memory: undefined, queries: undefined });
    assign(file, [], { distributed: type === "distributed" || undefined });
  });
  const save = () =>
    hasFile ? changeObject("cluster", name, change) : saveObject("cluster", name.trim(), change("size:"));
  return (
    <Dialog
      title={existing?.name ?? t("New cluster")}
      action={existing ? t("Save") : t("Create")}
      onSubmit={save}
      onClose={onClose}
    >
      {!existing && (
        <TextInput label={t("Name")} required withAsterisk={false} data-autofocus value={name} onChange={setName} />
      )}
      <Choice
        label={t("Type")}
        description={
          type === "local" ? t("Everything runs on this machine.") : t("Large statements run on the workers.")
        }
        options={TYPES}
        value={type}
        onChange={setType}
      />
      <Choice
        label={t("Size")}
        description={t("No size gets more than this machine has.")}
        none={hasFile ? t("As it is") : undefined}
        options={Object.fromEntries(sizes.map((own) => [own.name, labelOf(own)]))}
        value={size}
        onChange={setSize}
      />
    </Dialog>
  );
}
