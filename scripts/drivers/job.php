<?php
// Runs workload.tsv through PDO, for scripts/check-drivers.

declare(strict_types=1);

$url = parse_url(getenv('ROWGAUGE_DB'));
$source = sprintf('%s:host=%s;port=%d;dbname=%s', substr($argv[1], 4), $url['host'], $url['port'], substr($url['path'], 1));
$db = new PDO($source, $url['user'], $url['pass'], [PDO::ATTR_EMULATE_PREPARES => false]);
$db->exec('CREATE TABLE checked (added INT, raised INT DEFAULT 0)');
foreach (file('workload.tsv', FILE_IGNORE_NEW_LINES) as $line) {
    [$sql, $values] = explode("\t", $line);
    $statement = $db->prepare($sql);
    foreach (explode(' ', $values) as $value) {
        $statement->execute([$value]);
        $statement->fetchAll();
    }
}
