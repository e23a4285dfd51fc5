<?php
// One export, three ways: php dump.php fetch-all|loop|pages DB OUT
//
//   rowgauge compare --command 'fetch-all=php examples/php/dump.php fetch-all {db} {out}' \
//                    --command 'loop=php examples/php/dump.php loop {db} {out}' \
//                    --command 'pages=php examples/php/dump.php pages {db} {out}'
declare(strict_types=1);
ini_set('memory_limit', '-1');

function connect(string $db): PDO
{
    $url = parse_url($db);
    if (!isset($url['scheme'])) {
        return new PDO("sqlite:$db");
    }
    $place = "host={$url['host']};port={$url['port']};dbname=" . ltrim($url['path'], '/');
    return $url['scheme'] === 'mysql'
        ? new PDO("mysql:$place;charset=utf8mb4", $url['user'], getenv('MYSQL_PWD') ?: null)
        : new PDO("pgsql:$place", $url['user'], getenv('PGPASSWORD') ?: null);
}

function pages(PDO $pdo, string $query): Generator
{
    for ($offset = 0; $rows = $pdo->query("$query LIMIT 5000 OFFSET $offset")->fetchAll(); $offset += 5000) {
        yield from $rows;
    }
}

[, $way, $db, $out] = $argv;
$pdo = connect($db);
$pdo->setAttribute(PDO::ATTR_DEFAULT_FETCH_MODE, PDO::FETCH_ASSOC);
$query = 'SELECT * FROM people ORDER BY id';
$rows = match ($way) {
    'fetch-all' => $pdo->query($query)->fetchAll(),
    'loop' => $pdo->query($query),
    'pages' => pages($pdo, $query),
};
$file = fopen($out, 'w');
foreach ($rows as $row) {
    fputcsv($file, $row, escape: '');
}
