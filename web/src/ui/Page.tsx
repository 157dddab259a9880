import { Anchor, Stack, Text, ThemeIcon, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";

interface PageProps {
  title: string;
  parent?: { label: string; to: string };
  /** Shown after the title. */
  status?: ReactNode;
  actions?: ReactNode;
  /** Whether the contents are a scrolling column of sections, or fill the page themselves. */
  isPadded?: boolean;
  children: ReactNode;
}

export function Page({ title, parent, status, actions, isPadded, children }: PageProps) {
  useDocumentTitle(`${title} · Lakemill`);
  return (
    <>
      <header className="bar">
        {parent && (
          <>
            <Anchor component={Link} to={parent.to} c="dimmed" flex="none">
              {parent.label}
            </Anchor>
            <Text c="dimmed">/</Text>
          </>
        )}
        <Title className="clip">{title}</Title>
        {status}
        <span className="fill" />
        {actions}
      </header>
      {isPadded ? (
        <div className="fill scroll" tabIndex={0}>
          <Stack p="md" maw={1280}>
            {children}
          </Stack>
        </div>
      ) : (
        children
      )}
    </>
  );
}

export function Section({ title, actions, children }: { title: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <section className="card" aria-label={title}>
      <div className="bar">
        <Title order={2} className="clip">
          {title}
        </Title>
        <span className="fill" />
        {actions}
      </div>
      {children}
    </section>
  );
}

interface EmptyProps {
  icon: LucideIcon;
  title: string;
  hint?: string;
  children?: ReactNode;
}

export function Empty({ icon: Icon, title, hint, children }: EmptyProps) {
  return (
    <Stack align="center" justify="center" gap={8} flex={1} p="xl" ta="center">
      <ThemeIcon variant="light" color="gray" size={40} radius="xl">
        <Icon style={{ width: 20, height: 20 }} />
      </ThemeIcon>
      <Text fw={600}>{title}</Text>
      <Text c="dimmed" size="sm" maw={420}>
        {hint}
      </Text>
      {children}
    </Stack>
  );
}

export function Note({ children }: { children: ReactNode }) {
  return (
    <Text span c="dimmed" size="xs" className="clip">
      {children}
    </Text>
  );
}
