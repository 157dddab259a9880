import { Alert, type AlertProps, Center, Loader } from "@mantine/core";
import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert } from "lucide-react";
import type { ReactNode } from "react";

export function Failure({ error, ...rest }: { error?: { message: string } | string | null } & AlertProps) {
  if (!error) return null;
  return (
    <Alert color="red" icon={<CircleAlert />} p="xs" flex="none" {...rest}>
      <pre className="printed">{typeof error === "string" ? error : error.message}</pre>
    </Alert>
  );
}

export function Waiting() {
  return (
    <Center flex={1} p="xl" aria-busy>
      <Loader size="sm" color="gray" />
    </Center>
  );
}

export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  if (query.error) return <Failure error={query.error} m="sm" />;
  return query.data === undefined ? <Waiting /> : children(query.data);
}
