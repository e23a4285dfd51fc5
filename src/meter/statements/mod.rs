//! Groups SQL into statements and adds up what each one costs, whichever database it was sent to.

mod effect;
mod ledger;
pub mod lexer;
mod text;
mod transaction;

pub use self::effect::{Effect, TemporaryTables};
pub use self::ledger::{Ledger, StatementId};
pub use self::lexer::Syntax;
pub use self::text::{Text, is_among};
pub use self::transaction::Transactions;
