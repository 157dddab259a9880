import { Center, Group, Loader, Menu, Title } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChartColumn, Ellipsis, FileCode2, Pencil, RefreshCw, Table2, Trash2 } from "lucide-react";
import { useState } from "react";
import { Link } from "react-router";

import type { Schema } from "../api/client";
import { useAction } from "../api/hooks";
import { sameName, textOf } from "../api/values";
import { ChartView } from "../charts/ChartView";
import { type Chart, titleOf } from "../charts/points";
import { t } from "../i18n";
import { ago, time } from "../i18n/format";
import type { Draft } from "../objects/Draft";
import { linkTo } from "../objects/kinds";
import { assign, editing } from "../objects/yaml";
import { useUser } from "../shell/user";
import { NameDialog, useDialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { Failure, Waiting } from "../ui/Loaded";
import { Note } from "../ui/Page";
import { explore, useFilters } from "./model";

interface Props {
  draft: Draft;
  at: number;
  chart: Chart;
  stored?: Schema["ChartRows"];
  isRefreshing: boolean;
  onRefresh: () => void;
}

export function Tile({ draft, at, chart, stored, isRefreshing, onRefresh }: Props) {
  const [{ canEdit }, [dialog, open], [all, setFilter], [isTable, setTable]] = [
    useUser(),
    useDialog(),
    useFilters(),
    useState(false),
  ];
  const filters = all.filter(({ tile }) => tile !== at).map((own) => ({ ...own, tile: undefined }));
  const isFiltered = filters.length > 0;
  const filtered = useQuery({
    queryKey: ["filtered", draft.name, { ...chart, at: null }, filters, stored?.refreshed_at],
    queryFn: ({ signal }) => explore(draft.name, at, { filters }, signal),
    enabled: isFiltered,
    placeholderData: keepPreviousData,
    staleTime: 60_000,
    structuralSharing: false,
  });
  const storedRows = stored?.refreshed_at ? stored.rows : undefined;
  const [rows, error] = isFiltered ? [filtered.data?.rows, filtered.error] : [storedRows, stored?.error];
  const lacking = filters.filter(({ column }) => filtered.data?.columns.every(({ name }) => !sameName(name, column)));

  function pick(key: unknown): void {
    const [column, value] = [chart.axis!, key === null ? null : textOf(key)];
    const isPicked = all.some((own) => own.tile === at && own.values?.[0] === value);
    setFilter(column, isPicked ? undefined : { column, bucket: chart.bucket, values: [value], tile: at });
  }
  const remove = useAction(() => draft.commit(editing((file) => file.deleteIn(["charts", at]))));
  const rename = (title: string) => draft.commit(editing((file) => assign(file, ["charts", at], { title })));
  const askToRename = () =>
    open((close) => (
      <NameDialog title={t("Rename")} action={t("Save")} initial={titleOf(chart)} onSubmit={rename} onClose={close} />
    ));

  function age() {
    if (isRefreshing || (isFiltered && filtered.isFetching)) return <Loader size={12} />;
    if (lacking.length > 0) return t("Not filtered by {0}", lacking.map(({ column }) => column).join(", "));
    if (isFiltered) return t("Filtered");
    return stored?.refreshed_at && <time title={time(stored.refreshed_at)}>{ago(stored.refreshed_at)}</time>;
  }
  function withoutRows() {
    if (isFiltered || isRefreshing || !stored) return <Waiting />;
    return (
      <Center flex={1}>
        <Note>{t("Not computed yet")}</Note>
      </Center>
    );
  }
  return (
    <section className="card column" style={{ height: "100%" }} aria-label={titleOf(chart)}>
      <Group gap={6} pl="sm" pr={6} h={38} wrap="nowrap" flex="none">
        <Title order={2} className="tile-title clip fill" py={8} style={{ cursor: canEdit ? "grab" : undefined }}>
          {titleOf(chart)}
        </Title>
        <Note>{age()}</Note>
        <Menu>
          <Menu.Target>
            <IconButton icon={Ellipsis} label={t("More")} />
          </Menu.Target>
          <Menu.Dropdown>
            <Menu.Item leftSection={isTable ? <ChartColumn /> : <Table2 />} onClick={() => setTable(!isTable)}>
              {isTable ? t("Show the chart") : t("Show the data")}
            </Menu.Item>
            <Menu.Item leftSection={<FileCode2 />} component={Link} to={linkTo("worksheet", chart.worksheet ?? "")}>
              {t("Open the query")}
            </Menu.Item>
            {canEdit && (
              <>
                <Menu.Item leftSection={<RefreshCw />} onClick={onRefresh}>
                  {t("Refresh")}
                </Menu.Item>
                <Menu.Item leftSection={<Pencil />} onClick={askToRename}>
                  {t("Rename")}
                </Menu.Item>
                <Menu.Item leftSection={<Trash2 />} onClick={() => remove.mutate()}>
                  {t("Remove")}
                </Menu.Item>
              </>
            )}
          </Menu.Dropdown>
        </Menu>
      </Group>
      <Failure error={error} radius={0} mah="50%" />
      {rows ? (
        <ChartView chart={isTable ? { ...chart, type: "table" } : chart} rows={rows} onPick={pick} />
      ) : (
        !error && withoutRows()
      )}
      {dialog}
    </section>
  );
}
