<?php
declare(strict_types=1);

require 'Doctrine/DBAL/autoload.php';

return Doctrine\DBAL\DriverManager::getConnection(['url' => getenv('DATABASE_URL')]);
