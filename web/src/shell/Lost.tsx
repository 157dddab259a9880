import { Button } from "@mantine/core";
import { Compass } from "lucide-react";
import { useRouteError } from "react-router";

import { t } from "../i18n";
import { Empty, Page } from "../ui/Page";

export function Lost() {
  const error = useRouteError();
  const title = error ? t("This page cannot be shown") : t("There is no such page");
  return (
    <Page title={title}>
      <Empty icon={Compass} title={title} hint={error instanceof Error ? error.message : ""}>
        <Button component="a" href="/">
          {t("Home")}
        </Button>
      </Empty>
    </Page>
  );
}
