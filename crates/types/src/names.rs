//! Names ignore case and keep the spelling they were given.

/// The form in which two names are compared.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

pub fn same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() { left.eq_ignore_ascii_case(right) } else { fold(left) == fold(right) }
}

/// A name as SQL text.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A string as a SQL literal.
pub fn quote_text(text: &str) -> String {
    let mut quoted = String::from("'");
    for c in text.chars() {
        match c {
            '\\' | '\'' => quoted.extend(['\\', c]),
            '\t' => quoted.push_str("\\t"),
            '\n' => quoted.push_str("\\n"),
            c if c.is_ascii_control() => quoted.push_str(&format!("\\{:03o}", u32::from(c))),
            c => quoted.push(c),
        }
    }
    // Or a script would take it for a variable.
    quoted.replace("${", "\\044{") + "'"
}

/// The end of an "unknown name" message: `"; did you mean `x`?"`, or nothing if no name is near.
pub fn did_you_mean<S: AsRef<str>>(wanted: &str, known: impl IntoIterator<Item = S>) -> String {
    let wanted = fold(wanted);
    let tolerated = (wanted.chars().count() / 3).max(1);
    known
        .into_iter()
        .map(|name| (strsim::osa_distance(&wanted, &fold(name.as_ref())), name))
        .filter(|(distance, _)| *distance <= tolerated)
        .min_by_key(|(distance, _)| *distance)
        .map_or_else(String::new, |(_, name)| format!("; did you mean {}?", quote_name(name.as_ref())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_near_names() {
        assert_eq!(did_you_mean("ORDRES", ["customers", "orders"]), "; did you mean `orders`?");
        assert_eq!(did_you_mean("销售颔", ["销售额", "数量"]), "; did you mean `销售额`?");
        assert_eq!(did_you_mean("price", ["customers", "orders"]), "");
    }
}
