# A forked child sends statements, and one loop keeps what an earlier line made.
require "sqlite3"

Process.wait(fork do
  db = SQLite3::Database.new(ARGV[0])
  60.times do |person|
    db.execute("SELECT id FROM people WHERE id = ?", [person]) # sends
  end
end)

texts = []
SQLite3::Database.new(ARGV[0]).execute("SELECT * FROM people") do |row|
  text = row.inspect * 8
  puts text.sum
  texts << text # keeps
end
puts OWN_HOOK
