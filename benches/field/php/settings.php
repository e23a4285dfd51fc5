<?php
declare(strict_types=1);

/** @return array{driver: string, host: string, port: int, database: string, username: string, password: string} */
function database(): array
{
    $url = parse_url(getenv('DATABASE_URL'));
    $driver = $url['scheme'] === 'mysql' ? 'mysql' : 'pgsql';
    return [
        'driver' => $driver,
        'host' => $url['host'],
        'port' => $url['port'] ?? ['mysql' => 3306, 'pgsql' => 5432][$driver],
        'database' => ltrim($url['path'], '/'),
        'username' => rawurldecode($url['user']),
        'password' => rawurldecode($url['pass'] ?? ''),
    ];
}

function connect(): PDO
{
    $db = database();
    $dsn = "{$db['driver']}:host={$db['host']};port={$db['port']};dbname={$db['database']}";
    return new PDO($dsn, $db['username'], $db['password'], [PDO::ATTR_DEFAULT_FETCH_MODE => PDO::FETCH_ASSOC]);
}
