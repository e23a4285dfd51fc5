//! A small development database, and the jobs of `samples/jobs/shop.php` on grown copies of it.

use crate::support::{Engine, Site, printed};

impl Site {
    pub fn fill_shop(&self) {
        let customers: Vec<_> = (1..=50).map(|id| format!("({id}, 'buyer{id}@shop.example')")).collect();
        let orders: Vec<_> = (1..=100).map(|id| format!("({id}, {}, {}, NULL)", id % 50 + 1, id * 7 % 90)).collect();
        self.sql(&format!(
            "CREATE TABLE customers (id INTEGER PRIMARY KEY, email VARCHAR(60) NOT NULL UNIQUE);
             CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, total INTEGER, note VARCHAR(40),
                                  FOREIGN KEY (customer_id) REFERENCES customers (id));
             INSERT INTO customers VALUES {}; INSERT INTO orders VALUES {}",
            customers.join(","),
            orders.join(",")
        ));
        self.write("shop.php", include_str!("../samples/jobs/shop.php"));
    }

    /// Runs rowgauge with a job whose own settings name the development database.
    #[track_caller]
    pub fn run_on_shop(&self, line: &str, status: i32) -> String {
        let settings = if self.engine == Engine::Sqlite { format!("sqlite:///{}", self.url) } else { self.url.clone() };
        let line = line.replacen(' ', " --grow DB --table orders ", 1);
        printed(self.command(&line).env("SETTINGS", settings).output().unwrap(), status)
    }
}
