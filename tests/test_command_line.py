"""What scripts and people see of `lakemill sql`, `hive` and `beeline`."""

import os
import pty
import select
import time

from conftest import ROOT

VALUES = r"select 'a,\"b\"\t' s, '' e, null n, 1.50 d, array(1e7) l"


def test_each_output_format(mill):
    assert mill("sql", "--format", "csv", "-e", VALUES) == 's,e,n,d,l\n"a,""b""\t","",,1.50,[1.0E7]\n'
    assert mill("sql", "--format", "tsv", "-e", VALUES) == 's\te\tn\td\tl\na,"b"\\t\t\t\\N\t1.50\t[1.0E7]\n'
    assert mill.rows(VALUES) == [['a,"b"\t', "", None, "1.50", [1e7]]]
    assert mill.call("hive", "-e", VALUES)[0] == 'a,"b"\t\t\tNULL\t1.50\t[1.0E7]\n'
    assert "\x1b" not in mill("sql", "-e", r"select '\033[2J'")


def test_hive_takes_its_flags_and_stops_at_the_first_failure(mill):
    mill.write(
        {
            "init.sql": "create database if not exists d; set hivevar:table=d.t",
            "more.sql": "select * from ${table}; set x; set nothing",
            "main.sql": "create table ${table} as select ${n} id, '${env:TZ}${hiveconf:x}' z;\r\n"
            "set hive.cli.print.header=true; source more.sql; !echo hello;\r\n"
            "select\r\n  idd from ${table};\r\ndrop table ${table}",
        }
    )
    output, errors = mill.call(
        "hive", "-i", "init.sql", "-hivevar", "n=7", "-hiveconf", "x=y", "-f", "main.sql", status=1
    )
    assert output == "t.id\tt.z\n7\tUTCy\nset\nx=y\nset\nnothing is undefined\nhello\n"
    assert "FAILED: unknown column `idd`; did you mean `id`?\n  at main.sql, line 4, column 3" in errors
    assert mill.call("hive", "-S", "-e", "desc d.t id") == (f"{'id':20}\t{'int':20}\t{'':20}\n", "")
    url = "jdbc:hive2://nowhere:10000/d;auth=none#v=1"
    assert mill.call("beeline", "-u", url, "-n", "me", "--silent=true", "-e", "select id + ${v} from t") == ("8\n", "")
    mill.call("hive", "--no-such-flag", status=2)


def test_the_shell_completes_cancels_and_remembers(mill):
    mill.rows("create table teahouses as select 41 + 1 answer")

    def converse(*exchanges):
        process, terminal = pty.fork()
        if process == 0:
            os.execve(mill.folder / "bin/hive", ["hive"], mill.env | {"TERM": "xterm"})
        try:
            for keys, expected in exchanges:
                if keys == "\x03":
                    time.sleep(1)
                os.write(terminal, keys.encode())
                screen, deadline = b"", time.monotonic() + 60
                while expected.encode() not in screen:
                    assert select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0], screen
                    screen += os.read(terminal, 1)
        finally:
            os.kill(process, 9)
            os.waitpid(process, 0)

    converse(
        ("", "hive> "),
        ("select 6 * 111;\rselect 7 * 111;\r", "777"),
        ("", "hive> "),
        ("select max(id % 9) from range(100000000000000);\r", ";"),
        ("\x03", "FAILED: cancelled"),
        ("", "hive> "),
        ("select ans\t\r", "    > "),
        ("from teah\t;\r", "42\r\n"),
    )
    converse(("", "hive> "), ("\x1b[A\r", "42\r\n"))


def test_the_reference_page_is_what_the_program_prints(mill):
    assert mill("reference") == (ROOT / "docs/reference.md").read_text()


def test_bash_completes_commands(mill):
    script = "source <(lakemill completions bash); COMP_WORDS=(lakemill bac); COMP_CWORD=1;"
    script += '_lakemill lakemill bac; echo "${COMPREPLY[@]}"'
    assert sorted(mill.call("bash", "-c", script)[0].split()) == ["backfill", "backup"]
