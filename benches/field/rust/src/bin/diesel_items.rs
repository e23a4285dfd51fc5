//! Prints the items of a page of orders at a time. It needs an index on `order_items.order_id`.

use diesel::prelude::*;
use shop_jobs::{connect, order_items, orders};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let db = &mut connect()?;
    let mut last = 0;
    loop {
        let page = orders::table.select(orders::id).filter(orders::id.gt(last)).order(orders::id).limit(500);
        let ids: Vec<i32> = page.load(db)?;
        let Some(&end) = ids.last() else { return Ok(()) };
        let query = order_items::table.filter(order_items::order_id.eq_any(ids));
        let mut items: Vec<(i32, i32, String)> = query.load(db)?; // fault: repeated-scan
        items.sort();
        for (_, order, sku) in items {
            println!("{order} {sku}");
        }
        last = end;
    }
}
