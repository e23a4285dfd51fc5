//! Every setting of PostgreSQL's that rowgauge depends on, with the value that it needs.
//!
//! Those that only give meaning to a user's own SQL, such as `search_path` and `lc_time`, are left as they are. So are
//! an administrator's choices about safety and resources, which make a statement fail and never change its result.

use std::time::Duration;

use crate::db::Access;

/// Each value is SQL. A setting that the server lacks, or whose value is NULL, is passed over.
const PINNED: &[(&str, &str)] = &[
    // How values are spelled and read.
    ("DateStyle", "'ISO'"),
    ("IntervalStyle", "'postgres'"),
    ("TimeZone", "'UTC'"),
    ("timezone_abbreviations", "'Default'"),
    ("extra_float_digits", "'3'"),
    ("bytea_output", "'hex'"),
    ("array_nulls", "'on'"),
    ("xmloption", "'content'"),
    ("quote_all_identifiers", "'off'"),
    // Money is stored in the locale's smallest unit, so a currency without cents must keep its locale.
    ("lc_monetary", "CASE WHEN scale(1::money::numeric) = 2 THEN 'C' END"),
    // Which rows a statement sees, and in which order.
    ("default_transaction_isolation", "'read committed'"),
    ("transform_null_equals", "'off'"),
    ("gin_fuzzy_search_limit", "'0'"),
    ("row_security", "'on'"),
    ("synchronize_seqscans", "'off'"),
    // How errors are reported.
    ("client_min_messages", "'error'"),
    ("exit_on_error", "'off'"),
    // What ends a session or a statement.
    ("lock_timeout", "'0'"),
    ("transaction_timeout", "'0'"),
    ("idle_in_transaction_session_timeout", "'0'"),
    ("idle_session_timeout", "'0'"),
    // Ends the statement of a client that was killed. A server on another system may refuse it.
    ("client_connection_check_interval", "CASE WHEN version() LIKE '%linux%' THEN '1s' END"),
];

/// One query that pins the settings for the session, if the session is ours alone.
///
/// It returns the backend's id, the digits that money keeps, and behind a pooler the statements that pin the settings
/// for one transaction. A pooler logs in by itself, and passes the application's name on by SET.
pub fn query(access: Access, statement_timeout: Option<Duration>) -> String {
    let timeout = format!("'{}'", statement_timeout.map_or(0, |timeout| timeout.as_millis().min(i32::MAX as u128)));
    let read_only = (access == Access::ReadOnly).then_some(("default_transaction_read_only", "'on'"));
    let settings = PINNED.iter().copied().chain([("statement_timeout", timeout.as_str())]).chain(read_only);
    let settings: Vec<_> = settings.map(|(name, value)| format!("('{name}', {value})")).collect();
    format!(
        "SET LOCAL statement_timeout = 0;
         SELECT pg_backend_pid(), scale(1::money::numeric), string_agg(CASE
             WHEN (SELECT source <> 'client' OR setting <> 'rowgauge' FROM pg_settings WHERE name = 'application_name')
                 THEN format('SET LOCAL %s = %L;', replace(name, 'default_', ''), value)
             WHEN set_config(name, value, false) IS NULL THEN NULL END, '')
         FROM (VALUES {}) pinned (name, value) WHERE value IS NOT NULL AND current_setting(name, true) IS NOT NULL",
        settings.join(", ")
    )
}
