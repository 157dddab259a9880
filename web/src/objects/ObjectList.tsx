import { Anchor, Table, TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { Search } from "lucide-react";
import { Link } from "react-router";

import { useLastRuns, useObjects } from "../api/hooks";
import { t } from "../i18n";
import { ago } from "../i18n/format";
import { ImportNotebook } from "../notebook/ImportNotebook";
import { useUser } from "../shell/user";
import { Loaded } from "../ui/Loaded";
import { Empty, Page } from "../ui/Page";
import { RunState } from "../ui/RunState";
import { type DocumentKind, KINDS, linkTo } from "./kinds";
import { NewObject } from "./NewObject";

export function ObjectLink({ kind, name }: { kind: DocumentKind; name: string }) {
  const Icon = KINDS[kind].icon;
  return (
    <Anchor component={Link} to={linkTo(kind, name)} inherit className="row" style={{ alignItems: "center", gap: 8 }}>
      <Icon /> {name}
    </Anchor>
  );
}

function LastRun({ workflow }: { workflow: string }) {
  const run = useLastRuns().data?.find((own) => own.workflow === workflow);
  return run && <RunState state={run.state} />;
}

export function ObjectList({ kind }: { kind: DocumentKind }) {
  const [objects, { canEdit }, [wanted, setWanted]] = [useObjects(), useUser(), useInputState("")];
  const { icon, plural, hint } = KINDS[kind];
  const all = objects.data?.filter((object) => object.kind === kind) ?? [];
  const shown = all.filter(({ name }) => name.toLowerCase().includes(wanted.toLowerCase()));
  const hasRuns = kind === "workflow";
  const head = [t("Name"), ...(hasRuns ? [t("Last run")] : []), t("Saved by"), t("Last saved")];
  const body = shown.map(({ name, saved_by, saved_at }) => [
    <ObjectLink kind={kind} name={name} />,
    ...(hasRuns ? [<LastRun workflow={name} />] : []),
    saved_by,
    ago(saved_at),
  ]);
  const actions = (
    <>
      <TextInput
        aria-label={t("Filter by name")}
        placeholder={t("Filter by name")}
        leftSection={<Search />}
        value={wanted}
        onChange={setWanted}
      />
      {canEdit && kind === "notebook" && <ImportNotebook />}
      {canEdit && <NewObject kind={kind} />}
    </>
  );
  return (
    <Page title={plural} actions={actions}>
      <Loaded query={objects}>
        {() =>
          shown.length === 0 ? (
            <Empty icon={icon} title={all.length ? t("Nothing matches") : t("Nothing here yet")} hint={hint} />
          ) : (
            <div className="scroll">
              <Table horizontalSpacing="md" stickyHeader data={{ head, body }} />
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
