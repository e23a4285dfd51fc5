//! Every setting of MySQL's and MariaDB's that rowgauge depends on, with the value that it needs.
//!
//! Those that only give meaning to a user's own SQL, such as `ANSI_QUOTES` and `lc_time_names`, are left as they are. So
//! are an administrator's limits on resources, which make a statement fail and never change its result.
//! `DEFAULT` means the global value, for all but `system_versioning_asof`.

use std::time::Duration;

const PINNED: &[&str] = &[
    // How values are spelled and read. Strict mode turns most silent changes into errors.
    "NAMES utf8mb4",
    "time_zone = '+00:00'",
    "sql_mode = CONCAT_WS(',', NULLIF(REPLACE(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''), \
        'PAD_CHAR_TO_FULL_LENGTH', ''), ''), 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION')",
    "sql_quote_show_create = 1",
    // Which rows a statement sees, and how much of them.
    "sql_select_limit = 18446744073709551615",
    "group_concat_max_len = 1073741824",
    "sql_big_selects = 1",
    "sql_auto_is_null = 0",
    "sql_safe_updates = 0",
    // What is stored.
    "autocommit = 1",
    "completion_type = 'NO_CHAIN'",
    "foreign_key_checks = 1",
    "unique_checks = 1",
    // How a changed value is reported.
    "sql_notes = 1",
    "lc_messages = 'en_US'",
    // What ends a session or a statement. A slow consumer must keep its connection.
    "net_write_timeout = 86400",
    "net_read_timeout = 3600",
    "wait_timeout = 604800",
    "innodb_lock_wait_timeout = CAST(GREATEST(@@innodb_lock_wait_timeout, 50) AS UNSIGNED)",
];

const PINNED_ON_MARIADB: &[&str] = &[
    "system_versioning_asof = DEFAULT",
    "old_mode = IF(FIND_IN_SET('UTF8_IS_UTF8MB3', @@old_mode), 'UTF8_IS_UTF8MB3', '')",
    "check_constraint_checks = 1",
    "max_error_count = 65535",
    "query_cache_type = 0",
    "idle_transaction_timeout = 0",
    "idle_readonly_transaction_timeout = 0",
    "idle_write_transaction_timeout = 0",
];

/// Statements that pin the settings for a session. Only the first is sure to be allowed, and the server stops at one
/// that is not: some versions lack those settings, or keep them for administrators.
pub fn statements(statement_timeout: Option<Duration>) -> String {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let (timeout, lock_wait) = (statement_timeout.unwrap_or_default().min(YEAR), statement_timeout.unwrap_or(YEAR));
    let committed_only =
        |name| format!("SESSION {name} = IF(@@{name} = 'READ-UNCOMMITTED', 'READ-COMMITTED', @@{name})");
    // MariaDB alone runs what is in `/*M! */`, and MySQL alone what is in `/*!50708 */`.
    format!(
        "SET {}, lock_wait_timeout = {} /*M!, {}, max_statement_time = {} */ /*!50708, max_execution_time = {} */;
         SET /*M! {} */ /*!50708 {} */;
         SET /*M! note_verbosity = 'basic' */ /*!50708 max_error_count = 65535 */",
        PINNED.join(", "),
        lock_wait.min(YEAR).as_secs().max(1),
        PINNED_ON_MARIADB.join(", "),
        timeout.as_secs_f64(),
        timeout.as_millis().min(u32::MAX.into()),
        committed_only("tx_isolation"),
        committed_only("transaction_isolation"),
    )
}
