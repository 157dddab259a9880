import { useDebouncedValue } from "@mantine/hooks";
import { Spotlight } from "@mantine/spotlight";
import { keepPreviousData } from "@tanstack/react-query";
import { Cable, Cpu, Search as SearchIcon, Table2, Zap } from "lucide-react";
import { useState } from "react";
import { useNavigate } from "react-router";

import { api, pathOf, type Schema } from "../api/client";
import { useFetched } from "../api/hooks";
import { t } from "../i18n";
import { isDocument, KINDS, linkTo } from "../objects/kinds";

function placeOf({ kind, database, name }: Schema["Found"]) {
  if (isDocument(kind)) return { Icon: KINDS[kind].icon, path: linkTo(kind, name) };
  if (!database) return { Icon: kind === "cluster" ? Cpu : Cable, path: `/${kind}s` };
  return kind === "table"
    ? { Icon: Table2, path: pathOf("catalog", database, name) }
    : { Icon: Zap, path: pathOf("deployments", database, name) };
}

export function Search() {
  const navigate = useNavigate();
  const [typed, setTyped] = useState("");
  const [text] = useDebouncedValue(typed.trim(), 100);
  const found = useFetched(
    ["search", text],
    (signal) => api.GET("/api/search", { params: { query: { text } }, signal }),
    {
      enabled: text !== "",
      placeholderData: keepPreviousData,
    },
  );
  const actions = (typed ? (found.data ?? []) : []).map((own) => {
    const { Icon, path } = placeOf(own);
    return {
      id: `${own.kind} ${own.database} ${own.name}`,
      label: own.database ? `${own.database}.${own.name}` : own.name,
      description: own.excerpt ?? undefined,
      leftSection: <Icon />,
      onClick: () => void navigate(path),
    };
  });
  const hint = t("Search tables, columns, SQL and everything else");
  return (
    <Spotlight
      query={typed}
      onQueryChange={setTyped}
      actions={actions}
      filter={(_, all) => all}
      tagsToIgnore={[]}
      triggerOnContentEditable
      scrollable={actions.length > 7}
      scrollAreaProps={{ viewportProps: { tabIndex: 0 } }}
      nothingFound={text && found.isFetched ? (found.error?.message ?? t("Nothing matches")) : undefined}
      searchProps={{ leftSection: <SearchIcon />, placeholder: hint, "aria-label": hint, size: "lg" }}
      attributes={{ content: { "aria-label": t("Search") } }}
    />
  );
}
