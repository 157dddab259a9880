//! Our operators give the rows that DataFusion's give, on random input.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::common::{JoinType, NullEquality, ScalarValue};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::functions_aggregate::{count::count_udaf, min_max::min_udaf, sum::sum_udaf};
use datafusion::logical_expr::{AggregateUDF, EmitTo, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{BinaryExpr, Column, LikeExpr, col, in_list, is_not_null, lit};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionConfig;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::distinct_counts::count_by_lists;
use super::substitute::substitute;

type Plan = Arc<dyn ExecutionPlan>;
type Expression = Arc<dyn PhysicalExpr>;

const COLUMNS: [&str; 8] = ["near", "far", "edge", "day", "money", "text", "double", "flag"];

fn text(number: i64) -> String {
    format!("{}{number}", ["", "数据", "a string that is too long to be inlined: "][number as usize % 3])
}

/// Has NULLs and so many other values in each column, and is a slice of a longer batch.
pub(super) fn random_rows(random: &mut StdRng, rows: usize, values: i64) -> RecordBatch {
    let mut numbers =
        || (0..rows + 3).map(|_| random.random_bool(0.9).then(|| random.random_range(0..values))).collect_vec();
    let mut integers = |of: fn(i64) -> i64| Int64Array::from_iter(numbers().into_iter().map(|own| own.map(of)));
    let columns: [ArrayRef; 8] = [
        Arc::new(integers(|own| own - 5)),
        Arc::new(integers(|own| own << 40)),
        Arc::new(integers(|own| if own < 12 { i64::MAX - own } else { i64::MIN + own - 12 })),
        cast(&integers(|own| own), &DataType::Date32).unwrap(),
        cast(&integers(|own| own), &DataType::Decimal128(12, 2)).unwrap(),
        Arc::new(StringViewArray::from_iter(numbers().into_iter().map(|own| own.map(text)))),
        Arc::new(Float64Array::from_iter(
            numbers().into_iter().map(|own| own.map(|own| [0.0, -0.0, f64::NAN, 1.5][own as usize % 4])),
        )),
        Arc::new(BooleanArray::from_iter(numbers().into_iter().map(|own| own.map(|own| own % 2 == 0)))),
    ];
    let named = COLUMNS.into_iter().zip(columns).map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap().slice(3, rows)
}

fn scan(streams: &[Vec<RecordBatch>]) -> Plan {
    MemorySourceConfig::try_new_exec(streams, streams[0][0].schema(), None).unwrap()
}

fn random_scan(random: &mut StdRng, streams: usize) -> Plan {
    let (values, most_rows) = (*[3, 10, 60].choose(random).unwrap(), *[0, 3, 40, 40].choose(random).unwrap());
    let mut batch = || {
        let rows = random.random_range(0..=most_rows);
        random_rows(random, rows, values)
    };
    scan(&(0..streams).map(|_| vec![batch(), batch()]).collect_vec())
}

async fn sorted_rows(plan: Plan) -> Vec<Vec<String>> {
    let context = TaskContext::default().with_session_config(SessionConfig::new().with_batch_size(50));
    let rows_of = |batch: &RecordBatch| {
        let row = |row| {
            batch
                .columns()
                .iter()
                .map(|own| format!("{} {}", own.is_null(row), array_value_to_string(own, row).unwrap()))
                .collect()
        };
        (0..batch.num_rows()).map(row).collect_vec()
    };
    collect(plan, Arc::new(context)).await.unwrap().iter().flat_map(rows_of).sorted().collect()
}

/// Gives the number of rows.
async fn compare(ours: Plan, theirs: Plan) -> usize {
    let substituted = substitute(Arc::clone(&ours), 0).unwrap();
    assert!(!Arc::ptr_eq(&substituted, &ours), "nothing was substituted in {ours:?}");
    let rows = sorted_rows(substituted).await;
    assert!(rows == sorted_rows(theirs).await, "{}", datafusion::physical_plan::displayable(&*ours).indent(true));
    rows.len()
}

fn binary(left: Expression, sign: Operator, right: Expression) -> Expression {
    Arc::new(BinaryExpr::new(left, sign, right))
}

#[tokio::test]
async fn joins() {
    use JoinType::*;
    let (random, mut rows) = (&mut StdRng::seed_from_u64(1), 0);
    let kinds = [Inner, Left, Right, Full, LeftSemi, LeftAnti, LeftMark, RightSemi, RightAnti, RightMark];
    for kind in kinds.into_iter().cycle().take(600) {
        let (build, probe, width) =
            (random_scan(random, 1), random_scan(random, 3), *[1, 1, 2].choose(random).unwrap());
        let schema = build.schema();
        let on =
            COLUMNS.sample(random, width).map(|key| (col(key, &schema).unwrap(), col(key, &schema).unwrap())).collect();
        let filter = random.random_bool(0.4).then(|| {
            let less = binary(Arc::new(Column::new("text", 0)), Operator::Lt, Arc::new(Column::new("text", 1)));
            JoinFilter::new(
                less,
                JoinFilter::build_column_indices(vec![5], vec![5]),
                Arc::new(schema.project(&[5, 5]).unwrap()),
            )
        });
        let nulls =
            if random.random_bool(0.2) { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
        let join = HashJoinExecBuilder::new(build, probe, on, kind).with_partition_mode(PartitionMode::CollectLeft);
        let join = join.with_filter(filter).with_null_equality(nulls).build().unwrap();
        let shown =
            (0..random.random_range(0..6)).map(|_| random.random_range(0..join.schema().fields().len())).collect();
        let join: Plan = Arc::new(join.with_projection(random.random_bool(0.5).then_some(shown)).unwrap());
        rows += compare(Arc::clone(&join), join).await;
    }
    assert!(rows > 10_000, "{rows}");
}

#[tokio::test]
async fn filters() {
    let (random, mut rows) = (&mut StdRng::seed_from_u64(1), 0);
    for _ in 0..300 {
        let input = scan(&[vec![random_rows(random, 150, 6)]]);
        let column = |name| col(name, &input.schema()).unwrap();
        let literal = |text: String| lit(ScalarValue::Utf8View(Some(text)));
        let [first, second] = [(); 2].map(|()| literal(text(random.random_range(0..6))));
        let equals = |value: &Expression| binary(column("text"), Operator::Eq, Arc::clone(value));
        let pattern = ["%%", "数%%", "%据%4", "a%too%to%", "%to%too%", "%3%3", "数据%据%1"].choose(random).unwrap();
        let of_text = [
            equals(&first),
            binary(equals(&first), Operator::Or, equals(&second)),
            in_list(column("text"), vec![first, second], &false, &input.schema()).unwrap(),
            Arc::new(LikeExpr::new(random.random(), false, column("text"), literal((*pattern).to_owned()))),
        ];
        let others = [
            binary(column("near"), Operator::Lt, lit(-1_i64)),
            binary(column("far"), Operator::LtEq, column("edge")),
            binary(column("double"), Operator::Eq, lit(0.0)),
            is_not_null(column("day")).unwrap(),
            column("flag"),
        ];
        let tests = others.choose(random).into_iter().chain(others.choose(random)).chain(of_text.choose(random));
        let filter = FilterExec::try_new(datafusion::physical_expr::conjunction(tests.cloned()), input);
        let filter: Plan = Arc::new(filter.unwrap());
        rows += compare(Arc::clone(&filter), filter).await;
    }
    assert!(rows > 1000, "{rows}");
}

fn call(input: &Plan, function: Arc<AggregateUDF>, name: &str, is_distinct: bool) -> Arc<AggregateFunctionExpr> {
    let call = AggregateExprBuilder::new(function, vec![col(name, &input.schema()).unwrap()]).schema(input.schema());
    Arc::new(call.alias(format!("of {name}")).with_distinct(is_distinct).build().unwrap())
}

fn grouped(input: &Plan, key: &str, counter: impl Fn(&DataType) -> Arc<AggregateUDF>) -> Plan {
    let calls = vec![
        call(input, sum_udaf(), "money", false),
        call(input, min_udaf(), "edge", false),
        call(input, counter(&DataType::Int64), "far", true),
        call(input, counter(&DataType::Date32), "day", true),
        call(input, counter(&DataType::Utf8View), "text", true),
    ];
    let (schema, flag) = (input.schema(), col("flag", &input.schema()).ok());
    let (keys, filters) = (
        PhysicalGroupBy::new_single(vec![(col(key, &schema).unwrap(), "key".to_owned())]),
        vec![flag.clone(), None, flag, None, None],
    );
    let step = |mode, keys, input| -> Plan {
        Arc::new(
            AggregateExec::try_new(mode, keys, calls.clone(), filters.clone(), input, Arc::clone(&schema)).unwrap(),
        )
    };
    let partial = step(AggregateMode::Partial, keys.clone(), Arc::clone(input));
    step(AggregateMode::Final, keys.as_final(), Arc::new(CoalescePartitionsExec::new(partial)))
}

async fn compare_groups(input: &Plan, key: &str) -> usize {
    compare(grouped(input, key, |values| count_by_lists(values).unwrap()), grouped(input, key, |_| count_udaf())).await
}

#[tokio::test]
async fn groups() {
    let (random, mut rows) = (&mut StdRng::seed_from_u64(1), 0);
    for key in COLUMNS[..4].iter().cycle().take(100) {
        rows += compare_groups(&random_scan(random, 2), key).await;
    }
    assert!(rows > 500, "{rows}");
}

#[tokio::test]
async fn groups_whose_keys_rise_then_return_and_then_scatter() {
    let random = &mut StdRng::seed_from_u64(1);
    let batch = |(first, step): (i64, i64)| {
        let rows = random_rows(random, 9000, 9);
        let keys: ArrayRef =
            Arc::new(Int64Array::from_iter((0..9000).map(|row| (row != 7).then_some(first + row * step))));
        RecordBatch::try_new(rows.schema(), [&[keys], &rows.columns()[1..]].concat()).unwrap()
    };
    let batches = [(0, 1), (8999, 1), (17_998, 1), (9000, -1), (0, 1000)].map(batch);
    assert!(compare_groups(&scan(&[batches.to_vec()]), "near").await > 27_000);
}

#[test]
fn distinct_counts_can_be_given_a_few_groups_at_a_time() {
    let input = scan(&[vec![random_rows(&mut StdRng::seed_from_u64(1), 0, 1)]]);
    let count = call(&input, count_by_lists(&DataType::Utf8View).unwrap(), "text", true);
    let mut lists = count.create_groups_accumulator().unwrap();
    let texts = |all: Vec<&str>| [Arc::new(StringViewArray::from(all)) as ArrayRef];
    lists.update_batch(&texts(vec!["a", "b", "a", "c", "c"]), &[0, 0, 0, 1, 2], None, 3).unwrap();
    assert_eq!(*lists.evaluate(EmitTo::First(2)).unwrap(), Int64Array::from(vec![2, 1]));
    lists.update_batch(&texts(vec!["a", "c", "a"]), &[0, 0, 1], None, 3).unwrap();
    assert_eq!(*lists.evaluate(EmitTo::All).unwrap(), Int64Array::from(vec![2, 1, 0]));
}
