import { Anchor, Table, Text } from "@mantine/core";
import { Zap } from "lucide-react";
import { Link } from "react-router";

import { api, pathOf } from "../api/client";
import { useFetched } from "../api/hooks";
import { t } from "../i18n";
import { Loaded } from "../ui/Loaded";
import { Empty, Page } from "../ui/Page";

export default function Deployments() {
  const deployments = useFetched(["catalog", "deployments", "all"], () => api.GET("/api/deployments"));
  const body = deployments.data?.map(({ database, name, sql }) => [
    <Anchor component={Link} inherit to={pathOf("deployments", database, name)}>
      {name}
    </Anchor>,
    database,
    <Text className="clip" w="50vw" ff="monospace" fz={12} c="dimmed">
      {sql}
    </Text>,
  ]);
  return (
    <Page title={t("Deployments")}>
      <Loaded query={deployments}>
        {({ length }) =>
          length === 0 ? (
            <Empty
              icon={Zap}
              title={t("Nothing here yet")}
              hint={t("Run DEPLOY name SELECT … in a worksheet to serve a query's features online.")}
            />
          ) : (
            <div className="scroll">
              <Table horizontalSpacing="md" stickyHeader data={{ head: [t("Name"), t("Database"), "SQL"], body }} />
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
