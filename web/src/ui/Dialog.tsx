import { Button, Group, Modal, Stack, Text, TextInput } from "@mantine/core";
import { useInputState } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { type ReactNode, type SyntheticEvent, useState } from "react";

import { t } from "../i18n";
import { Failure } from "./Loaded";

export function submitting(work: () => void): (event: SyntheticEvent) => void {
  return (event) => {
    event.preventDefault();
    event.stopPropagation();
    work();
  };
}

/** Gives the open dialog, to be rendered, and a function that opens one. */
export function useDialog(): [ReactNode, (make: (close: () => void) => ReactNode) => void] {
  const [dialog, setDialog] = useState<ReactNode>(null);
  return [dialog, (make) => setDialog(make(() => setDialog(null)))];
}

interface DialogProps {
  title: string;
  /** The label of the button that submits. */
  action: string;
  onSubmit: () => Promise<unknown>;
  onClose: () => void;
  isDestructive?: boolean;
  /** Whether it may not be submitted yet. */
  isDisabled?: boolean;
  size?: string | number;
  children: ReactNode;
}

/** A form that closes when its work succeeds, and otherwise stays open with the reason. */
export function Dialog({ title, action, onSubmit, onClose, isDestructive, isDisabled, size, children }: DialogProps) {
  const work = useMutation({ mutationFn: onSubmit, onSuccess: onClose });
  return (
    <Modal opened title={title} onClose={onClose} size={size} closeOnClickOutside={false}>
      <form onSubmit={submitting(work.mutate)}>
        <Stack gap="sm">
          {children}
          <Failure error={work.error} />
          <Group justify="end" gap="xs" mt={4}>
            <Button variant="default" onClick={onClose}>
              {t("Cancel")}
            </Button>
            <Button
              type="submit"
              color={isDestructive ? "red.9" : undefined}
              disabled={isDisabled}
              loading={work.isPending}
            >
              {action}
            </Button>
          </Group>
        </Stack>
      </form>
    </Modal>
  );
}

type NameProps = Pick<DialogProps, "title" | "action" | "onClose"> & {
  initial?: string;
  onSubmit: (name: string) => Promise<unknown>;
};

export function NameDialog({ initial = "", onSubmit, ...rest }: NameProps) {
  const [name, setName] = useInputState(initial);
  return (
    <Dialog {...rest} onSubmit={() => onSubmit(name.trim())}>
      <TextInput label={t("Name")} required withAsterisk={false} data-autofocus value={name} onChange={setName} />
    </Dialog>
  );
}

export function DeleteDialog({
  name,
  hint,
  children,
  ...rest
}: { name: string; hint: string; children?: ReactNode } & Pick<DialogProps, "isDisabled" | "onSubmit" | "onClose">) {
  return (
    <Dialog title={t("Delete {0}?", name)} action={t("Delete")} isDestructive {...rest}>
      {children}
      <Text size="sm">{hint}</Text>
    </Dialog>
  );
}
