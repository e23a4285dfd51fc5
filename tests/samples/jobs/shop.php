<?php
// One small job for each argument. SETTINGS stands for an address in an application's own settings.
$url = parse_url(preg_replace('~^sqlite:///~', 'sqlite://localhost', getenv('SETTINGS') ?: getenv('DATABASE_URL')));
$driver = ['sqlite' => 'sqlite', 'postgres' => 'pgsql', 'postgresql' => 'pgsql', 'mysql' => 'mysql'][$url['scheme']];
$dsn = $driver === 'sqlite' ? $url['path'] : "host=$url[host];port=$url[port];dbname=" . substr($url['path'], 1);
$db = new PDO("$driver:$dsn", $url['user'] ?? null, $url['pass'] ?? null, [PDO::ATTR_EMULATE_PREPARES => false]);

function rows(string $sql, array $values = []): array
{
    global $db;
    static $prepared = [];
    ($statement = $prepared[$sql] ??= $db->prepare($sql))->execute($values);
    return $statement->columnCount() ? $statement->fetchAll(PDO::FETCH_NUM) : [];
}

function pages(string $select = 'SELECT o.id, o.customer_id FROM orders o'): Generator
{
    for ($last = 0; $page = rows("$select WHERE o.id > ? ORDER BY o.id LIMIT 100", [$last]); $last = end($page)[0]) {
        yield $page;
    }
}

function update_in_chunks(string $set): void
{
    foreach (pages() as $page) {
        rows("UPDATE orders SET $set WHERE id BETWEEN ? AND ?", [$page[0][0], end($page)[0]]);
    }
}

switch ($argv[1]) {
    case 'lazy':
        foreach (pages() as $page) {
            foreach ($page as [$id, $customer]) {
                echo $id, ' ', rows('SELECT email FROM customers WHERE id = ?', [$customer])[0][0], "\n";
            }
        }
        break;
    case 'joined':
        foreach (pages('SELECT o.id, (SELECT email FROM customers c WHERE c.id = o.customer_id) FROM orders o') as $page) {
            foreach ($page as [$id, $email]) {
                echo "$id $email\n";
            }
        }
        break;
    case 'offset':
        for ($skip = 0; rows("SELECT id, total FROM orders ORDER BY id LIMIT 100 OFFSET $skip"); $skip += 100);
        break;
    case 'unindexed':
        foreach (pages() as $page) {
            rows('SELECT count(*) FROM orders WHERE total = ?', [$page[0][0] + 1000]);
        }
        break;
    case 'list':
        $ids = array_merge(...array_map(fn ($page) => array_column($page, 0), iterator_to_array(pages())));
        rows('SELECT count(*) FROM orders WHERE id IN (' . implode(',', array_fill(0, count($ids), '?')) . ')', $ids);
        break;
    case 'one-update':
        rows('UPDATE orders SET total = total + 1');
        break;
    case 'chunked-update':
        update_in_chunks("total = total + $argv[2]");
        break;
    case 'stamp':
        echo 'Started at ', hrtime(true), "\n";
        update_in_chunks("total = total + $argv[2], note = '" . hrtime(true) . "'");
        break;
    case 'stamp-where':
        rows("UPDATE orders SET note = '" . microtime() . "' WHERE $argv[2]");
        break;
    case 'migrate':
        $db->beginTransaction();
        $db->exec('ALTER TABLE orders ADD COLUMN tax INTEGER');
        $db->exec('UPDATE orders SET tax = total');
        $db->exec('CREATE INDEX orders_tax ON orders (tax)');
        $db->inTransaction() && $db->commit();
        break;
    case 'index':
        $db->exec("CREATE INDEX $argv[2] orders_total ON orders (total)");
        break;
    case 'add-column':
        $db->exec('ALTER TABLE orders ADD COLUMN tax INTEGER');
        update_in_chunks("tax = $argv[2]");
        break;
    case 'no-match':
        rows("SELECT id FROM orders WHERE note = 'a secret'");
        break;
    case 'mail':
        rows('SELECT count(*) FROM orders');
        exit(fsockopen('127.0.0.1', (int) $argv[2]) ? 0 : 1);
    case 'crash':
        throw new Exception('cannot write to ' . rows('SELECT email FROM customers ORDER BY id LIMIT 1')[0][0]);
}
