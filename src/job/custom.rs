//! The custom job: whatever the user's own code does. Its right result is what the first strategy leaves.

use rowgauge_io::db::source::Source;

use super::{Expected, Job, Strategy};

pub struct Custom;

impl Job for Custom {
    fn strategies(&self) -> Vec<Strategy> {
        Vec::new()
    }

    fn expected(&self, _: &Source) -> Vec<Expected> {
        Vec::new()
    }

    fn is_users_own(&self) -> bool {
        true
    }
}
