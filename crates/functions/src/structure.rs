//! Making structs and taking their fields.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType;
use lakemill_types::{SqlType, did_you_mean, same_name};

use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::{Args, Kernel};
use crate::lists::lists_of;
use crate::recipe::{Maker, Making};
use crate::{Result, Typed, fail};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("struct", "value, ...", |call| Ok(structure((1..).map(|number| format!("col{number}")).zip(call.args).collect()))),
    ("named_struct", "name, value, ...", named),
];

fn named(call: Call) -> Result<Typed> {
    if call.args.len() % 2 == 1 {
        fail!("named_struct() takes names and values in pairs, and has {} arguments", call.args.len());
    }
    let member = |index| Ok((call.constant_text(index)?, call.args[index + 1].clone()));
    (0..call.args.len()).step_by(2).map(member).collect::<Result<_>>().map(structure)
}

fn structure(members: Vec<(String, Typed)>) -> Typed {
    let result = SqlType::Struct(members.iter().map(|(name, value)| (name.clone(), value.sql_type.clone())).collect());
    let run = |args: &Args| -> Result<ArrayRef> {
        let DataType::Struct(fields) = &args.result else { fail!("a struct was expected") };
        let columns = (0..args.arrays.len()).map(|index| args.full(index)).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
    };
    Kernel::new("struct", result, run).call(members.into_iter().map(|(_, value)| value))
}

/// `base.name`; of an array of structs, an array.
pub fn field(base: Typed, name: &str) -> Result<Typed> {
    let _making = Making::begin(Maker::Field(name.to_owned()), [&base], None);
    let (index, result) = member_type(&base.sql_type, name)?;
    Ok(Kernel::new(format!("field<{index}>"), result, move |args| member(&args.arrays[0], index)).call([base]))
}

fn member_type(base: &SqlType, name: &str) -> Result<(usize, SqlType)> {
    match base {
        SqlType::Struct(members) => match members.iter().position(|(own, _)| same_name(own, name)) {
            Some(index) => Ok((index, members[index].1.clone())),
            None => fail!("{base} has no field `{name}`{}", did_you_mean(name, members.iter().map(|(own, _)| own))),
        },
        SqlType::Array(item) if item.is_nested() => {
            member_type(item, name).map(|(index, member)| (index, SqlType::array(member)))
        }
        _ => fail!("only a struct has fields such as `{name}`, and this is of type {base}"),
    }
}

fn member(base: &ArrayRef, index: usize) -> Result<ArrayRef> {
    if let Some(lists) = base.as_list_opt::<i32>() {
        return lists_of(member(lists.values(), index)?, lists.offsets().clone(), lists.nulls().cloned());
    }
    let column = base.as_struct().column(index);
    Ok(if base.null_count() == 0 || column.data_type().is_null() {
        Arc::clone(column)
    } else {
        nullif(column, &is_null(base)?)?
    })
}
