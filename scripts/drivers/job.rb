# Runs workload.tsv through the driver that is named, for scripts/check-drivers.

require "uri"

url = URI(ENV.fetch("ROWGAUGE_DB"))
if ARGV[0] == "ruby-pg"
  require "pg"
  db = PG.connect(url.to_s)
  run = ->(sql, *values) { db.exec_params(sql.sub("?", "$1"), values) }
else
  require "mysql2"
  db = Mysql2::Client.new(host: url.host, port: url.port, username: url.user, password: url.password)
  prepared = Hash.new { |known, sql| known[sql] = db.prepare(sql) }
  run = ->(sql, *values) { prepared[sql].execute(*values).to_a }
end

run.call("CREATE TABLE checked (added INT, raised INT DEFAULT 0)")
File.foreach("workload.tsv") do |line|
  sql, values = line.split("\t")
  values.split.each { |value| run.call(sql, value.to_i) }
end
