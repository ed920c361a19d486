//! Numbers, sizes and times as people read them.

pub use restante_engine::text::duration as span;
use restante_engine::{
    Time,
    accounts::{Account, AccountKind},
};

pub fn number(number: impl ToString) -> String {
    let digits = number.to_string();
    let needs_comma = |index: usize| index > 0 && (digits.len() - index).is_multiple_of(3) && &digits[..index] != "-";
    digits
        .char_indices()
        .flat_map(|(index, digit)| needs_comma(index).then_some(',').into_iter().chain([digit]))
        .collect()
}

/// "1 entry", "2,000 entries".
pub fn count(count: impl ToString, noun: &str) -> String {
    match (number(count), noun.strip_suffix('y')) {
        (one, _) if one == "1" => format!("1 {noun}"),
        (many, Some(stem)) => format!("{many} {stem}ies"),
        (many, None) => format!("{many} {noun}s"),
    }
}

pub fn bytes(bytes: impl TryInto<u64>) -> String {
    let bytes = bytes.try_into().unwrap_or(0);
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let unit = units.into_iter().find(|(size, _)| bytes as f64 >= *size);
    unit.map_or_else(|| format!("{bytes} B"), |(size, unit)| format!("{:.1} {unit}", bytes as f64 / size))
}

pub fn percent(share: f64) -> String {
    // Rounding must not claim all or none.
    format!("{:.0}%", if share > 0.0 && share < 1.0 { (share * 100.0).clamp(1.0, 99.0) } else { share * 100.0 })
}

pub fn millis(millis: i64) -> String {
    match millis {
        ..1000 => format!("{} ms", millis.max(0)),
        1000..10_000 => format!("{:.1} s", millis as f64 / 1000.0),
        _ => span(millis / 1000, 2),
    }
}

pub fn relative(time: Time) -> String {
    match (chrono::Utc::now() - time).num_seconds() {
        0 => "now".into(),
        ago @ 1.. => format!("{} ago", span(ago, 1)),
        ahead => format!("in {}", span(-ahead, 1)),
    }
}

pub fn instant(time: Time) -> String {
    time.format("%-d %b %Y, %H:%M:%S UTC").to_string()
}

/// One of the engine's messages, with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let mut characters = message.chars();
    let capital: String = characters.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{capital}{}{}", characters.as_str(), if message.ends_with(['.', '?']) { "" } else { "." })
}

pub fn roles(account: &Account) -> String {
    let roles = account.roles.iter().map(|role| role.as_str()).collect::<Vec<_>>().join(", ");
    if account.sources.is_empty() { roles } else { format!("{roles} ({})", account.sources.join(", ")) }
}

/// Why the account cannot be used, if it cannot.
pub fn standing(kind: AccountKind, account: &Account) -> Option<&'static str> {
    match (kind, account.disabled_at, account.expires_at) {
        (AccountKind::User, Some(_), _) => Some("disabled"),
        (AccountKind::Token, Some(_), _) => Some("revoked"),
        (_, _, Some(expiry)) if expiry <= chrono::Utc::now() => Some("expired"),
        _ => account.awaits_password.then_some("no password yet"),
    }
}
