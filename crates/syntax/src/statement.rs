//! The statements of the dialect. Queries and expressions are sqlparser's trees.

use std::collections::BTreeMap;

use lakemill_types::Column;
use sqlparser::ast::{BinaryOperator, Expr, Ident, Query, TableFactor};

pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    /// Several for a multi-insert; each holds its own copy of the shared `WITH` and `FROM`.
    Insert(Vec<Insert>),
    Update {
        table: Name,
        alias: Option<Ident>,
        assignments: Vec<(Ident, Expr)>,
        filter: Option<Box<Expr>>,
    },
    Delete {
        table: Name,
        alias: Option<Ident>,
        filter: Option<Box<Expr>>,
    },
    Merge(Box<Merge>),
    Feature(Box<crate::FeatureStatement>),
    Load {
        path: String,
        local: bool,
        overwrite: bool,
        table: Name,
        partition: PartitionSpec,
    },
    Truncate {
        table: Name,
        partition: PartitionSpec,
    },

    CreateDatabase {
        name: Ident,
        if_not_exists: bool,
        comment: Option<String>,
        location: Option<String>,
        properties: Properties,
    },
    AlterDatabase {
        name: Ident,
        location: Option<String>,
        properties: Properties,
    },
    DropDatabase {
        name: Ident,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(Box<CreateTable>),
    /// Also `ALTER VIEW … AS`, as a replacement.
    CreateView(Box<CreateView>),
    /// `REFRESH MATERIALIZED VIEW v`, or Hive's `ALTER MATERIALIZED VIEW v REBUILD`.
    Refresh(Name),
    /// `ALTER TABLE` and `ALTER VIEW`.
    Alter {
        table: Name,
        change: Alteration,
    },
    Drop {
        kind: RelationKind,
        name: Name,
        if_exists: bool,
        purge: bool,
    },
    Undrop(Name),
    /// `MSCK [REPAIR] TABLE`, and `ALTER TABLE … RECOVER PARTITIONS`. With neither flag it only reports.
    Repair {
        table: Name,
        add: bool,
        drop: bool,
    },
    /// `ANALYZE TABLE` and `REFRESH TABLE`: statistics and listings are always current.
    Analyze(Name),
    /// `OPTIMIZE t`, `ALTER TABLE … CONCATENATE` and `ALTER TABLE … COMPACT`.
    Compact {
        table: Name,
        partition: PartitionSpec,
    },
    /// `VACUUM t [RETAIN n HOURS]`.
    Vacuum {
        table: Name,
        retain_hours: Option<u64>,
    },
    CreateFunction {
        name: Name,
        temporary: bool,
        or_replace: bool,
        if_not_exists: bool,
        class: String,
        resources: Vec<String>,
    },
    DropFunction {
        name: Name,
        temporary: bool,
        if_exists: bool,
    },

    Use(Ident),
    /// `SET`, `SET key` or `SET key=value`, the value trimmed and otherwise as written.
    Set {
        key: Option<String>,
        value: Option<String>,
    },
    /// `None` is `LOCAL`.
    SetTimeZone(Option<String>),
    Reset(Vec<String>),
    /// `ADD JAR|FILE|ARCHIVE …`, the kind in upper case.
    AddResource {
        kind: String,
        paths: Vec<String>,
    },
    Show(Show),
    Explain {
        analyze: bool,
        verbose: bool,
        statement: Box<Statement>,
    },

    /// `dfs ARGS`.
    Dfs(Vec<String>),
    /// `source FILE`.
    Source(String),
    /// `!command`.
    Shell(String),
    /// `quit` or `exit`.
    Quit,
}

impl Statement {
    /// Whether it leaves everything but its own session's settings as it was.
    pub fn only_reads(&self) -> bool {
        match self {
            Self::CreateFunction { temporary, .. } | Self::DropFunction { temporary, .. } => *temporary,
            Self::Feature(statement) => statement.only_reads(),
            // EXPLAIN ANALYZE runs the queries of an INSERT, and not the INSERT.
            Self::Query(_) | Self::Explain { .. } | Self::Show(_) | Self::Analyze(_) => true,
            Self::Use(_) | Self::Set { .. } | Self::SetTimeZone(_) | Self::Reset(_) => true,
            Self::AddResource { .. } | Self::Quit => true,
            _ => false,
        }
    }

    /// Whether it may do what no rollback undoes.
    pub fn acts_outside(&self) -> bool {
        matches!(self, Self::Dfs(_) | Self::Source(_) | Self::Shell(_))
    }
}

/// A table, view or function, perhaps with its database.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub database: Option<Ident>,
    pub name: Ident,
}

/// `PARTITION (dt='x', hr)`; empty if the clause is absent. A column without a value is dynamic.
pub type PartitionSpec = Vec<(Ident, Option<Expr>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub target: InsertTarget,
    pub overwrite: bool,
    /// `INSERT [OR] IGNORE`.
    pub skips_duplicates: bool,
    pub query: Box<Query>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InsertTarget {
    Table {
        table: Name,
        partition: PartitionSpec,
        if_not_exists: bool,
        columns: Vec<Ident>,
    },
    /// `ONLINE TABLE t`: its online rows, whichever rows the query reads.
    Online {
        table: Name,
        columns: Vec<Ident>,
    },
    Directory {
        path: String,
        local: bool,
        format: FormatClause,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub table: Name,
    pub alias: Option<Ident>,
    pub source: TableFactor,
    pub on: Expr,
    pub clauses: Vec<MergeClause>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergeClause {
    pub when: MergeWhen,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeWhen {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MergeAction {
    Update(Vec<(Ident, Expr)>),
    /// `UPDATE SET *`.
    UpdateAll,
    Delete,
    Insert {
        columns: Vec<Ident>,
        values: Vec<Expr>,
    },
    /// `INSERT *`.
    InsertAll,
}

/// `ROW FORMAT …` and `STORED AS …`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FormatClause {
    /// The class after `ROW FORMAT SERDE`.
    pub serde: Option<String>,
    /// The word after `STORED AS` (or Spark's `USING`) in lower case, or the `INPUTFORMAT` class.
    pub stored_as: Option<String>,
    /// `WITH SERDEPROPERTIES`, or `DELIMITED`'s options under Hive's keys: `field.delim`, `escape.delim`,
    /// `collection.delim`, `mapkey.delim`, `line.delim` and `serialization.null.format`.
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub name: Name,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub external: bool,
    pub temporary: bool,
    pub body: TableBody,
    pub comment: Option<String>,
    pub buckets: Option<Buckets>,
    /// The options of each `INDEX (…)`.
    pub indexes: Vec<Properties>,
    pub format: FormatClause,
    pub location: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableBody {
    Columns {
        columns: Vec<Column>,
        partitioned_by: Vec<Column>,
    },
    Like(Name),
    LikeParquet(String),
    /// `partitioned_by` names columns of the query.
    Query {
        query: Box<Query>,
        partitioned_by: Vec<Ident>,
    },
}

/// `CLUSTERED BY (…) [SORTED BY (…)] INTO n BUCKETS`.
#[derive(Clone, Debug, PartialEq)]
pub struct Buckets {
    pub columns: Vec<Ident>,
    /// Each with whether it is ascending.
    pub sorted_by: Vec<(Ident, bool)>,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub name: Name,
    pub materialized: bool,
    pub temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// Names and comments; empty to take the query's names.
    pub columns: Vec<(Ident, Option<String>)>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub query: Box<Query>,
    /// The query as written; [`crate::parse_query`] gives `query` again.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    Rename(Name),
    AddColumns(Vec<Column>),
    ReplaceColumns(Vec<Column>),
    ChangeColumn {
        old: Ident,
        new: Column,
        position: Option<ColumnPosition>,
    },
    RenameColumn {
        old: Ident,
        new: Ident,
    },
    DropColumns(Vec<Ident>),
    /// Each with its own location, if it has one.
    AddPartitions {
        if_not_exists: bool,
        partitions: Vec<(PartitionSpec, Option<String>)>,
    },
    /// Each partition is a conjunction of comparisons: `PARTITION (dt<'x', hr=1)`.
    DropPartitions {
        if_exists: bool,
        partitions: Vec<Vec<(Ident, BinaryOperator, Expr)>>,
    },
    RenamePartition {
        old: PartitionSpec,
        new: PartitionSpec,
    },
    SetLocation {
        partition: PartitionSpec,
        location: String,
    },
    /// `SET SERDE`, `SET SERDEPROPERTIES` and `SET FILEFORMAT`: the parts that are present change.
    SetFormat(FormatClause),
    SetProperties(Properties),
    /// `ADD offline_path` as `true`, and `DROP offline_path`.
    Links(Vec<(bool, String)>),
    UnsetProperties {
        if_exists: bool,
        keys: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnPosition {
    First,
    After(Ident),
}

/// `SHOW …` and `DESCRIBE …`. A pattern is Hive's: `*` or `%` for any text, `|` between choices.
#[derive(Clone, Debug, PartialEq)]
pub enum Show {
    Databases {
        pattern: Option<String>,
    },
    /// `SHOW TABLES` has no `kind`, and lists views too.
    Tables {
        kind: Option<RelationKind>,
        database: Option<Ident>,
        pattern: Option<String>,
    },
    Columns(Name),
    Partitions {
        table: Name,
        partition: PartitionSpec,
    },
    CreateTable(Name),
    Properties {
        table: Name,
        key: Option<String>,
    },
    Functions {
        pattern: Option<String>,
    },
    /// `DESCRIBE [FORMATTED|EXTENDED] t [PARTITION (…)] [column]`.
    Table {
        table: Name,
        detailed: bool,
        partition: PartitionSpec,
        column: Option<Ident>,
    },
    Database(Ident),
    Function(Name),
    /// `DESCRIBE HISTORY t`.
    History(Name),
}
