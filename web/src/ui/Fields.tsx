import {
  NativeSelect,
  type NativeSelectProps,
  NumberInput,
  type NumberInputProps,
  PasswordInput,
  Table,
} from "@mantine/core";
import type { ChangeEventHandler, ReactNode } from "react";

import { t } from "../i18n";

type ChoiceProps<T> = Omit<NativeSelectProps, "value" | "onChange" | "data"> & {
  value: T;
  /** Names that stand for themselves, or each value's label. */
  options: readonly T[] | Partial<Record<T & string, string>>;
  /** The label of the empty value, if that may be chosen. */
  none?: string;
  onChange: (value: T) => void;
};

export function Choice<T extends string>({ options, none, onChange, ...rest }: ChoiceProps<T>) {
  const pairs: unknown[][] = Array.isArray(options) ? options.map((name: T) => [name, name]) : Object.entries(options);
  if (none !== undefined) pairs.unshift(["", none]);
  // A file may name what is not on offer, and must not seem to say something else.
  if (!pairs.some(([value]) => value === rest.value)) pairs.unshift([rest.value, rest.value]);
  const data = pairs.map(([value, label]) => ({ value: String(value), label: String(label) }));
  return <NativeSelect data={data} onChange={(event) => onChange(event.target.value as T)} {...rest} />;
}

type CountProps = Omit<NumberInputProps, "value" | "onChange"> & {
  value: number | undefined;
  onChange: (value: number | undefined) => void;
};

export function CountInput({ value, onChange, ...rest }: CountProps) {
  return (
    <NumberInput value={value ?? ""} onChange={(own) => onChange(own === "" ? undefined : Number(own))} {...rest} />
  );
}

interface PasswordProps {
  /** Whether it takes the place of one that is set. */
  isReplacing: boolean;
  value: string;
  onChange: ChangeEventHandler<HTMLInputElement>;
}

export function NewPassword({ isReplacing, ...rest }: PasswordProps) {
  return (
    <PasswordInput label={isReplacing ? t("New password") : t("Password")} autoComplete="new-password" {...rest} />
  );
}

/** Labels beside their values. Those without a value are left out. */
export function Facts({ facts }: { facts: [string, ReactNode][] }) {
  return (
    <Table highlightOnHover={false} withRowBorders={false} verticalSpacing={3} horizontalSpacing={0} layout="fixed">
      <Table.Tbody>
        {facts
          .filter(([, value]) => value)
          .map(([label, value]) => (
            <Table.Tr key={label}>
              <Table.Th w={112}>{label}</Table.Th>
              <Table.Td style={{ overflowWrap: "anywhere" }}>{value}</Table.Td>
            </Table.Tr>
          ))}
      </Table.Tbody>
    </Table>
  );
}
