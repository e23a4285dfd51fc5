<?php
declare(strict_types=1);

use Doctrine\DBAL\DriverManager;
use Doctrine\ORM\EntityManager;
use Doctrine\ORM\Mapping as ORM;
use Doctrine\ORM\ORMSetup;

require 'Doctrine/ORM/autoload.php';
require 'Symfony/Component/Cache/autoload.php';

#[ORM\Entity, ORM\Table(name: 'events')]
class Event
{
    #[ORM\Id, ORM\Column]
    public int $id;
    #[ORM\Column]
    public string $kind;
    #[ORM\Column(type: 'text')]
    public string $payload;
}

return new EntityManager(
    DriverManager::getConnection(['url' => getenv('DATABASE_URL')]),
    ORMSetup::createAttributeMetadataConfiguration([__DIR__], isDevMode: true),
);
