import { Button } from "@mantine/core";
import { Braces } from "lucide-react";

import { t } from "../i18n";
import { useDialog } from "../ui/Dialog";
import { ParametersDialog } from "../ui/ParametersDialog";
import type { Draft } from "./Draft";
import { assign, editing } from "./yaml";

export function ParametersButton({ draft, current }: { draft: Draft; current: Record<string, unknown> }) {
  const [dialog, open] = useDialog();
  const save = (parameters: Record<string, string>) => draft.commit(editing((own) => assign(own, [], { parameters })));
  return (
    <>
      <Button
        variant="default"
        leftSection={<Braces />}
        onClick={() => open((close) => <ParametersDialog initial={current} onSubmit={save} onClose={close} />)}
      >
        {t("Parameters")}
      </Button>
      {dialog}
    </>
  );
}
