import { ActionIcon, type ActionIconProps, Tooltip } from "@mantine/core";
import type { LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";

type Props = { icon: LucideIcon; label: string } & ActionIconProps & Omit<ComponentProps<"button">, "color" | "style">;

export function IconButton({ icon: Icon, label, ...rest }: Props) {
  return (
    <Tooltip label={label}>
      <ActionIcon variant="subtle" color="gray" aria-label={label} {...rest}>
        <Icon />
      </ActionIcon>
    </Tooltip>
  );
}
