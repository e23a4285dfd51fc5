#!/usr/bin/env php
<?php
declare(strict_types=1);

$class = is_file('Report.php') ? require_once 'Report.php' : null;
require_once __DIR__ . '/Report.php';

$report = new $class(new PDO("sqlite:$argv[1]"));
echo $report->run(), ' ', basename(__FILE__), ' ', __LINE__, ' ', OWN_HOOK, "\n";
