// Runs workload.tsv through the driver that is named, for scripts/check-drivers.

const fs = require("node:fs");

/** @returns {Promise<(sql: string, values: number[]) => Promise<unknown>>} */
async function connect() {
  if (process.argv[2] === "node-mysql2") {
    const db = await require("mysql2/promise").createConnection(process.env.ROWGAUGE_DB);
    return (sql, values) => db.execute(sql, values);
  }
  const db = new (require("pg").Client)(process.env.ROWGAUGE_DB);
  await db.connect();
  return (sql, values) => db.query(sql.replace("?", () => "$1"), values);
}

connect().then(async (run) => {
  await run("CREATE TABLE checked (added INT, raised INT DEFAULT 0)", []);
  for (const line of fs.readFileSync("workload.tsv", "utf8").trim().split("\n")) {
    const [sql, values] = line.split("\t");
    for (const value of values.split(" ")) await run(sql, [Number(value)]);
  }
  // The session is left open, as many jobs leave it.
  process.exit();
});
