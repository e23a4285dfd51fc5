//! How an instrument gets into a job through its environment.

/// A change to a variable that keeps the user's own value.
pub struct Variable {
    pub name: &'static str,
    /// What goes before and after it, and what stands alone if there is none.
    around: [String; 3],
}

impl Variable {
    pub fn in_front(name: &'static str, ours: String, separator: char) -> Variable {
        Variable { name, around: [format!("{ours}{separator}"), String::new(), ours] }
    }

    /// With no value of the user's, the separator stays.
    pub fn behind(name: &'static str, ours: String, separator: char) -> Variable {
        Variable { name, around: [String::new(), format!("{separator}{ours}"), format!("{separator}{ours}")] }
    }

    pub fn added_to(&self, own: &str) -> String {
        let [before, after, alone] = &self.around;
        if own.is_empty() { alone.clone() } else { format!("{before}{own}{after}") }
    }
}
