<?php
// An included file, with a call whose result is unused, and a loop that keeps what an earlier line made.
declare(strict_types=1);

namespace Shop;

use function strlen;

final class Report
{
    /** @var list<string> */
    private array $texts = [];

    public function __construct(private \PDO $db)
    {
    }

    public function run(): int
    {
        $one = $this->db->prepare('SELECT id FROM people WHERE id = ?');
        for ($person = 0; $person < 60; $person++) {
            $one->execute([$person]); // sends
            echo match ($one->fetchColumn()) { false => "none\n", default => "{$person}\n" };
        }
        foreach ($this->db->query('SELECT * FROM people', \PDO::FETCH_NUM) as $row) {
            $text = self::text($row);
            echo strlen($text), "\n";
            $this->texts[] = $text; // keeps
        }
        return count($this->texts);
    }

    /** @param list<mixed> $row */
    private static function text(array $row): string
    {
        if (!$row) return ''; else return str_repeat(implode(',', $row), 8);
    }
}

return Report::class;
