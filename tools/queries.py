"""Random tables and queries, within the part of SQL on which Hive and Spark agree."""

import re
from dataclasses import dataclass
from random import Random

# A letter for each type; it is also the name of the tables' column of that type.
TYPES = {"i": "int", "l": "bigint", "f": "double", "m": "decimal(12,2)", "s": "string", "d": "date", "b": "boolean"}
LITERALS = {
    "i": ["0", "1", "2", "3", "-1", "7", "-12", "100", "2147483647"],
    "l": ["0L", "1L", "3L", "-5L", "86400L", "1700000000L", "9007199254740993L"],
    "f": ["0D", "0.5D", "-1.25D", "2.5D", "3D", "1024.125D"],
    "m": [f"cast({number} as decimal(12,2))" for number in ("0", "0.05", "1.50", "-2.25", "3", "99999.99")],
    "s": ["''", "'a'", "'ab'", "'a,b,,c'", "' A b '", "'12'", "'数据'", "'banana'", "'2024-02-29'"],
    "d": [f"date '{day}'" for day in ("2024-02-29", "2023-12-31", "2024-01-01", "1999-07-15", "2024-03-10")],
    "b": ["true", "false"],
}
ANY_TYPE = [
    "if(<b>, <X>, <X>)",
    "coalesce(<X>, <X>)",
    "nullif(<X>, <X>)",
    "case <i> when 1 then <X> when 2 then <X> end",
]
ANY_TYPE += ["array(<X>, <X>)[<i> % 3]", "named_struct('p', <X>, 'q', <s>).p", "sort_array(array(<X>, <X>, <X>))[1]"]
FORMS = {
    "i": "(<i> + <i>) ; (<i> * <i>) ; (<i> % <i>) ; (- <i>) ; abs(<i>) ; (<i> & <i>) ; int(<f>) ; int(<l>)"
    " ; length(<s>)"
    " ; instr(<s>, <s>) ; locate('a', <s>, 2) ; datediff(<d>, <d>) ; year(<d>) ; weekofyear(<d>) ; dayofweek(<d>)"
    " ; size(split(<s>, ',')) ; find_in_set(<s>, <s>) ; pmod(<i>, 5) ; round(<i> % 1000, -1) ; levenshtein(<s>, <s>)",
    "l": "(<l> - <i>) ; (<l> * <l>) ; (<l> div <i>) ; floor(<f>) ; ceil(<f>) ; unix_timestamp(<d>) ; crc32(<s>)"
    " ; bigint(<m>) ; shiftleft(<l>, <i>)",
    "f": "(<f> + <i>) ; (<f> * <f>) ; (<i> / <i>) ; (<f> / <f>) ; round(<f>, 1) ; bround(<f>) ; double(<m>) ; abs(<f>)"
    " ; ln(<f>) ; (<m> - <f>) ; months_between(<d>, <d>)",
    "m": " ; ".join(
        f"cast({inner} as decimal(12,2))"
        for inner in ("<m> + <m>", "<m> * <m>", "<m> / <m>", "<m> % <m>", "<m> - <i>", "<f>", "round(<m>, 1)", "<s>")
    ),
    "s": "concat(<s>, <i>) ; concat_ws('-', <s>, <s>) ; upper(<s>) ; trim(<s>) ; reverse(<s>) ; substr(<s>, 2, <i>)"
    " ; lpad(<s>, 5, 'xy') ; replace(<s>, <s>, '_') ; regexp_replace(<s>, '[ab]+', '<$0>') ; string(<d>) ; md5(<s>)"
    " ; regexp_extract(<s>, '([0-9a]+)', 1) ; substring_index(<s>, ',', <i>) ; split(<s>, '[ ,]')[1] ; initcap(<s>)"
    " ; date_format(<d>, 'yyyy/MM EEE D') ; from_unixtime(<i>, 'yyyyMMdd HH:mm') ; translate(<s>, 'ab', 'x') ; hex(<l>)"
    " ; get_json_object(concat('{\"k\":[', <i>, ']}'), '$.k[0]') ; str_to_map(concat('k:', <i>))['k']",
    "d": "date_add(<d>, <i> % 999) ; last_day(<d>) ; next_day(<d>, 'MO') ; trunc(<d>, 'MM') ; to_date(string(<d>))",
    "b": "(<b> and <b>) ; (<b> or <b>) ; (not <b>) ; (<X> < <X>) ; (<X> = <X>) ; (<X> <=> <X>) ; (<X> is null)"
    " ; (<X> in (<X>, <X>)) ; (<X> not between <X> and <X>) ; (<i> >= <m>) ; (<s> like 'a%') ; (<s> rlike '^.?[b2]')"
    " ; (<i> <> <l>) ; (string(<d>) > <d>)",
}
AGGREGATES = "count(<X>) ; count(distinct <X>) ; min(<X>) ; max(<X>) ; sum(<i>) ; sum(<m>) ; avg(<m>) ; avg(<i>)"
AGGREGATES += " ; size(collect_set(<s>)) ; sort_array(collect_list(<i>)) ; count(*)"
FRAMES = ["", "rows between 2 preceding and current row", "rows between 1 following and unbounded following"]
FRAMES += ["range between 3 preceding and 1 following", "rows between unbounded preceding and 1 preceding"]


@dataclass
class Generator:
    chance: Random

    def pick(self, choices: str) -> str:
        return self.chance.choice(choices.split(" ; "))

    def table(self, rows: int, copies: int) -> str:
        """Each row has its own `id`."""

        def value(kind: str) -> str:
            return f"cast(null as {TYPES[kind]})" if self.chance.random() < 0.15 else self.chance.choice(LITERALS[kind])

        listed = ", ".join(f"({n}, {', '.join(map(value, TYPES))})" for n in range(rows))
        columns = ", ".join(TYPES)
        return f"select n + {rows} * id as id, {columns} from values {listed} v (n, {columns}), range({copies})"

    def fill(self, form: str, tables: str, depth: int, kind: str | None = None) -> str:
        same = kind or self.chance.choice(list(TYPES))
        return re.sub("<([a-zX])>", lambda hole: self.value(hole[1].replace("X", same), tables, depth), form)

    def value(self, kind: str, tables: str, depth: int) -> str:
        roll = self.chance.random()
        if depth == 0 or roll < 0.2:
            is_column = self.chance.random() < 0.7
            return f"{self.chance.choice(tables)}.{kind}" if is_column else self.chance.choice(LITERALS[kind])
        if roll < 0.35:
            return self.fill(self.chance.choice(ANY_TYPE), tables, depth - 1, kind)
        return self.fill(self.pick(FORMS[kind]), tables, depth - 1)

    def query(self) -> str:
        def of(form: str, tables: str = "t", depth: int = 2) -> str:
            return self.fill(form, tables, depth)

        key, shape = self.chance.choice("ilmsdb"), self.chance.randrange(8)
        aggregates = ", ".join(of(self.pick(AGGREGATES), depth=1) for _ in range(3))
        if shape <= 1:
            return f"select id, {of('<X>', depth=3)}, {of('<X>', depth=3)} from t where {of('<b>')} or id < 9"
        if shape == 2:
            rollup = self.pick(" ; with rollup ; with cube")
            inner = f"select *, {of(f'<{key}>')} k, {of('<b>')} j from t"
            return f"select k, j, {aggregates} from ({inner}) t group by k, j {rollup}"
        if shape == 3:
            order, frame = f"partition by t.{key} order by id", self.chance.choice(FRAMES)
            ranked = (
                self.pick("rank() ; dense_rank() ; cume_dist()") + f" over (order by t.{key} {self.pick('asc ; desc')})"
            )
            framed = of(self.pick("sum(<i>) ; count(<X>) ; max(<X>) ; avg(<m>) ; first_value(<X>, true)"), depth=1)
            return f"select id, {ranked}, {framed} over ({order} {frame}), {of('lag(<X>, 2)')} over ({order}) from t"
        matches = f"t.{key} {self.pick('= ; = ; <=>')} u.{key}"
        if shape == 4:
            kind = self.pick("inner ; left ; right ; full")
            joined = f"t {kind} join u on {matches} and {of('<b>', 'tu', 1)}"
            counts = "count(*), count(t.id), count(u.id), sum(u.id)"
            return f"select {counts}, {aggregates} from {joined} where {of('<b>', 'tu')}"
        if shape == 5:
            tests = [
                f"{self.pick('exists ; not exists')} (select 1 from u where {matches} and {of('<b>', 'u')})",
                f"{of(f'<{key}>')} {self.pick('in ; not in')} (select {key} from u where {of('<b>', 'u')})",
                f"t.i > (select {self.pick('count(*) ; max(u.i)')} from u"
                f" where t.{key} = u.{key} and {of('<b>', 'u')})",
            ]
            return f"select id from t where {self.chance.choice(tests)} {self.pick('and ; or')} {of('<b>')}"
        if shape == 6:
            operator = self.pick("union ; union all ; intersect ; except ; intersect all ; except all")
            return f"select {of(f'<{key}>')}, b from t {operator} select {of(f'<{key}>', 'u')}, b from u"
        exploded = of(self.pick("split(<s>, ',') ; array(<X>, <X>) ; if(<b>, array(<i>), null)"))
        return f"select id, p, x from t lateral view {self.pick(' ; outer')} posexplode({exploded}) e as p, x"
