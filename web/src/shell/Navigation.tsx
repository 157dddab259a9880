import { Group, Menu, Text, useComputedColorScheme, useMantineColorScheme } from "@mantine/core";
import { spotlight } from "@mantine/spotlight";
import {
  Cable,
  CircleUser,
  Cpu,
  Database,
  History,
  House,
  KeyRound,
  Languages,
  ListChecks,
  LogOut,
  type LucideIcon,
  Moon,
  Search,
  Sun,
  Users,
  Zap,
} from "lucide-react";
import { Link, NavLink } from "react-router";

import { api } from "../api/client";
import { report } from "../api/hooks";
import { locale, switchLanguage, t } from "../i18n";
import { KINDS } from "../objects/kinds";
import { IconButton } from "../ui/IconButton";
import logo from "./logo.svg";
import { ROLES, useUser } from "./user";

export function Navigation() {
  const user = useUser();
  const isDark = useComputedColorScheme() === "dark";
  const { setColorScheme } = useMantineColorScheme();
  const signOut = async () => {
    await api.POST("/api/logout");
    sessionStorage.clear();
    location.assign("/");
  };
  return (
    <nav className="side column scroll" style={{ width: 188, padding: 8, background: "var(--raised)" }}>
      <Group gap={8} px={6} pt={4} pb={12}>
        <img src={logo} alt="" width={24} height={24} />
        <Text fw={650} fz={15}>
          Lakemill
        </Text>
      </Group>
      <button className="item" onClick={spotlight.open}>
        <Search />
        <span className="fill">{t("Search")}</span>
        <Text span c="dimmed" fz={11}>
          Ctrl K
        </Text>
      </button>
      <Entry to="/" icon={House} label={t("Home")} />
      <Entry to="/catalog" icon={Database} label={t("Data")} />
      <Entry to="/connections" icon={Cable} label={t("Connections")} />
      <Heading label={t("Work")} />
      {Object.entries(KINDS).map(([kind, { icon, plural }]) => (
        <Entry key={kind} to={`/${kind}s`} icon={icon} label={plural} />
      ))}
      <Entry to="/deployments" icon={Zap} label={t("Deployments")} />
      <Heading label={t("Operate")} />
      <Entry to="/clusters" icon={Cpu} label={t("Clusters")} />
      <Entry to="/jobs" icon={ListChecks} label={t("Jobs")} />
      <Entry to="/history" icon={History} label={t("Query history")} />
      {user.isAdministrator && <Entry to="/users" icon={Users} label={t("Users")} />}
      <Group gap={0} mt="auto" pt={8} wrap="nowrap">
        <Menu position="top-start">
          <Menu.Target>
            <button className="item fill">
              <CircleUser />
              <span className="clip">{user.name}</span>
            </button>
          </Menu.Target>
          <Menu.Dropdown>
            <Menu.Label>{ROLES[user.role]}</Menu.Label>
            <Menu.Item component={Link} to="/account" leftSection={<KeyRound />}>
              {t("Password and tokens")}
            </Menu.Item>
            <Menu.Item onClick={() => void signOut().catch(report)} leftSection={<LogOut />}>
              {t("Sign out")}
            </Menu.Item>
          </Menu.Dropdown>
        </Menu>
        <IconButton icon={Languages} label={locale === "en" ? "中文" : "English"} onClick={switchLanguage} />
        <IconButton
          icon={isDark ? Sun : Moon}
          label={isDark ? t("Light theme") : t("Dark theme")}
          onClick={() => setColorScheme(isDark ? "light" : "dark")}
        />
      </Group>
    </nav>
  );
}

function Heading({ label }: { label: string }) {
  return (
    <Text c="dimmed" fz={11.5} fw={500} px={8} mt={14} mb={2}>
      {label}
    </Text>
  );
}

function Entry({ to, icon: Icon, label }: { to: string; icon: LucideIcon; label: string }) {
  return (
    <NavLink to={to} className="item">
      <Icon />
      {label}
    </NavLink>
  );
}
