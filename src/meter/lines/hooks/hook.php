<?php

/**
 * rowgauge's hook for PHP. It writes stacks and sizes to a log, and never a value.
 *
 * PHP runs a signal's handler at the instruction after a call, which may be the next line's. So the user's files are
 * loaded through a filter that declares ticks, which end each statement on its own line. The files stay as they are.
 */

declare(strict_types=1);

namespace Rowgauge;

use PhpToken;

final class Hook
{
    /** The least rise in one statement that may be an array doubling. */
    private const LARGE_STEP = 16384;
    private const SAMPLE_NANOSECONDS = 2000000;
    private const OWN_FRAMES = 5;

    /** @var array{root: string, libraries: list<string>, memory: bool, page_bytes: int} */
    public static array $settings;
    /** @var array<string, bool> The files that were loaded through the filter. */
    public static array $filtered = [];
    /** @var array<int, int> How far each process has read its questions. */
    private static array $answered = [];
    /** @var array<string, array{int, int}> Each line's last large step, and the most by which one passed the one before. */
    private static array $steps = [];
    private static int $usage = 0;
    private static int $nextSample = 0;

    public static function start(): bool
    {
        self::$settings = json_decode((string) file_get_contents(__DIR__ . '/../settings.json'), true);
        if (!class_exists(PhpToken::class) || !function_exists('pcntl_signal')) {
            self::log(['problem' => 'the hook needs PHP 8 with the pcntl and tokenizer extensions']);
            return false;
        }
        stream_filter_register('rowgauge', Filter::class);
        pcntl_async_signals(true);
        pcntl_signal(SIGURG, [self::class, 'answer']);
        if (self::$settings['memory']) {
            register_tick_function([self::class, 'step']);
        }
        self::log(['hook' => 'php', 'answers_late' => true]);
        return true;
    }

    /** The value that an option would have without the hook. */
    public static function usersOption(string $name): string
    {
        $value = '';
        foreach ([(string) php_ini_loaded_file(), ...explode(',', (string) php_ini_scanned_files())] as $file) {
            if (is_file(trim($file)) && dirname(trim($file)) !== __DIR__) {
                $value = ((array) parse_ini_file(trim($file)))[$name] ?? $value;
            }
        }
        return (string) $value;
    }

    public static function isOwn(string $file): bool
    {
        $root = self::$settings['root'];
        $below = str_starts_with($file, $root) ? substr($file, strlen($root)) : $file;
        $isIn = fn (string $part): bool => str_contains($below, $part);
        return $file !== __FILE__ && !array_filter(self::$settings['libraries'], $isIn);
    }

    /**
     * What to include in place of `$name`, from a file in `$folder`.
     *
     * @param mixed $name
     * @return mixed
     */
    public static function path($name, string $folder)
    {
        if (!is_string($name) || $name === '' || str_contains($name, '://') || str_contains($name, "\0")) {
            return $name;
        }
        $file = stream_resolve_include_path($name) ?: ($name[0] === '.' ? false : realpath("$folder/$name"));
        if (!$file || !is_file($file) || !is_readable($file) || dirname($file) === __DIR__) {
            return $name;
        }
        Filter::$file = $file;
        return "php://filter/read=rowgauge/resource=$file";
    }

    public static function answer(): void
    {
        $pid = (int) getmypid();
        $file = __DIR__ . "/../$pid.questions";
        $new = file_exists($file) ? (string) file_get_contents($file, false, null, self::$answered[$pid] ?? 0) : '';
        self::$answered[$pid] = (self::$answered[$pid] ?? 0) + strlen($new);
        $frames = self::frames();
        $isLate = $frames && self::isOwn($frames[0][0]) && !isset(self::$filtered[$frames[0][0]]);
        foreach (array_filter(explode("\n", $new)) as $question) {
            $id = json_decode($question, true)['id'];
            self::log(['answer' => $id, 'in_sender' => true, 'frames' => $isLate ? [] : $frames]);
        }
    }

    /** Books what has happened since the last step to the statement that has just ended, or to a function's caller. */
    public static function step(bool $isEntry = false): void
    {
        $rise = memory_get_usage() - self::$usage;
        self::$usage += $rise;
        $now = (int) hrtime(true);
        if ($rise < self::LARGE_STEP && $now < self::$nextSample) {
            return;
        }
        $own = array_filter(self::frames(), fn (array $frame): bool => self::isOwn($frame[0]));
        $own = array_slice($own, (int) $isEntry, self::OWN_FRAMES);
        if ($now >= self::$nextSample) {
            $pages = (int) explode(' ', (string) file_get_contents('/proc/self/statm'))[1];
            self::log(['rss' => $pages * self::$settings['page_bytes'], 'step' => $now, 'frames' => $own]);
            self::$nextSample = (int) hrtime(true) + self::SAMPLE_NANOSECONDS;
        }
        if ($rise >= self::LARGE_STEP && $own) {
            $line = "{$own[0][0]}:{$own[0][1]}";
            // An array that doubles shows as a step larger than the line's last. Its first may be loading classes.
            [$last, $largest] = self::$steps[$line] ?? [$rise, self::LARGE_STEP];
            $excess = $rise - $last;
            if ($excess > $largest) {
                self::log(['container' => crc32($line), 'bytes' => $excess, 'bare' => true, 'added' => [[$own, 1]]]);
            }
            self::$steps[$line] = [$rise, max($excess, $largest)];
        }
        unset($own);
        self::$usage = memory_get_usage();
    }

    /** @return list<array{string, int, string}> */
    private static function frames(): array
    {
        $frames = [];
        $trace = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
        foreach ($trace as $depth => $call) {
            if (isset($call['file'], $call['line']) && $call['file'] !== __FILE__) {
                $function = $trace[$depth + 1]['function'] ?? '';
                $isTopLevel = preg_match('/^(require|include)(_once)?$/', $function);
                $frames[] = [$call['file'], $call['line'], $isTopLevel ? '' : $function];
            }
        }
        return $frames;
    }

    /** @param array<string, mixed> $record */
    private static function log(array $record): void
    {
        $line = json_encode($record, JSON_INVALID_UTF8_SUBSTITUTE) . "\n";
        file_put_contents(__DIR__ . '/../' . getmypid() . '.log', $line, FILE_APPEND);
    }
}

/** Adds to a file's source as it is loaded, and keeps every line's number. */
final class Filter extends \php_user_filter
{
    /** The file that is about to be loaded. */
    public static string $file = '';
    private string $source = '';
    private bool $isDone = false;

    /**
     * @param resource $in
     * @param resource $out
     * @param int $consumed
     * @param bool $closing
     */
    public function filter($in, $out, &$consumed, $closing): int
    {
        while ($bucket = stream_bucket_make_writeable($in)) {
            $this->source .= $bucket->data;
            $consumed += $bucket->datalen;
        }
        if (!$closing || $this->isDone) {
            return PSFS_FEED_ME;
        }
        $this->isDone = true;
        stream_bucket_append($out, stream_bucket_new($this->stream, self::rewrite($this->source, self::$file)));
        return PSFS_PASS_ON;
    }

    private static function rewrite(string $source, string $file): string
    {
        $isOwn = Hook::isOwn($file);
        $needsChange = $isOwn || preg_match('/\b(require|include)/i', $source);
        if (!$needsChange || stripos($source, '__halt_compiler') !== false) {
            return $source;
        }
        try {
            $tokens = PhpToken::tokenize($source, TOKEN_PARSE);
        } catch (\CompileError $error) {
            return $source;
        }
        $code = array_values(array_filter($tokens, fn (PhpToken $token): bool => !$token->isIgnorable()));
        foreach ($code as $at => $token) {
            if ($token->is([T_REQUIRE, T_REQUIRE_ONCE, T_INCLUDE, T_INCLUDE_ONCE])) {
                $token->text .= ' \Rowgauge\Hook::path(';
                $code[self::end($code, $at) - 1]->text .= ', __DIR__)';
            } elseif ($isOwn && Hook::$settings['memory']) {
                self::addStep($code, $at);
            }
        }
        $opening = current(array_filter($tokens, fn (PhpToken $token): bool => $token->is(T_OPEN_TAG)));
        if ($isOwn && $opening) {
            $opening->text .= 'declare(ticks=1);';
            Hook::$filtered[$file] = true;
        }
        return implode($tokens);
    }

    /**
     * No tick follows a condition, a call's arguments or a `return`, so their memory would be booked to the next line.
     *
     * @param list<PhpToken> $code
     */
    private static function addStep(array $code, int $at): void
    {
        if ($code[$at]->is([T_WHILE, T_FOR, T_FOREACH, T_IF, T_ELSEIF])) {
            $body = $code[self::end($code, $at + 1, [ord(')')]) + 1];
            $body->text .= $body->id === ord('{') ? '\Rowgauge\Hook::step();' : '';
        } elseif ($code[$at]->is(T_FUNCTION) && !($at > 0 && $code[$at - 1]->is(T_USE))) {
            $body = $code[self::end($code, $at, [ord('{'), ord(';')])];
            $body->text .= $body->id === ord('{') ? '\Rowgauge\Hook::step(true);' : '';
        } elseif ($code[$at]->is(T_RETURN)) {
            $end = $code[self::end($code, $at, [ord(';'), T_CLOSE_TAG])];
            if ($end->id === ord(';')) {
                $code[$at]->text = '{try{return';
                $end->text .= '}finally{\Rowgauge\Hook::step();}}';
            }
        }
    }

    /**
     * The place of the first of `$stops` after `$at` that is not in brackets. By default, of what ends an expression.
     *
     * @param list<PhpToken> $code
     * @param list<int> $stops
     */
    private static function end(array $code, int $at, array $stops = []): int
    {
        $stops = $stops ?: [ord(';'), ord(','), ord(':'), T_CLOSE_TAG, T_AS, T_DOUBLE_ARROW];
        $opening = [ord('('), ord('['), ord('{'), T_CURLY_OPEN, T_DOLLAR_OPEN_CURLY_BRACES, T_ATTRIBUTE];
        $depth = $conditions = 0;
        while (++$at < count($code) - 1) {
            $token = $code[$at];
            if ($depth === 0 && $conditions > 0 && $token->id === ord(':')) {
                $conditions--;
                continue;
            }
            if ($depth === 0 && $token->is($stops)) {
                break;
            }
            $conditions += (int) ($depth === 0 && $token->id === ord('?'));
            $depth += (int) $token->is($opening) - (int) $token->is([ord(')'), ord(']'), ord('}')]);
            if ($depth < 0) {
                break;
            }
        }
        return $at;
    }
}

// The script is open already, so it is run from here, through the filter. One that asks who included it is left to PHP.
if (Hook::start()) {
    if (Hook::usersOption('auto_prepend_file') !== '') {
        require Hook::path(Hook::usersOption('auto_prepend_file'), '.');
    }
    if (is_file(get_included_files()[0]) && get_included_files()[0] !== __FILE__) {
        if (!preg_match('/debug_backtrace|__halt_compiler/i', (string) file_get_contents(get_included_files()[0]))) {
            require Hook::path(get_included_files()[0], '.');
            if (ini_get('auto_append_file')) {
                require ini_get('auto_append_file');
            }
            exit;
        }
    }
} elseif (Hook::usersOption('auto_prepend_file') !== '') {
    require Hook::usersOption('auto_prepend_file');
}
