/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!40101 SET NAMES utf8mb4 */;
/*!40103 SET @OLD_TIME_ZONE=@@TIME_ZONE */;
/*!40103 SET TIME_ZONE='+00:00' */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_archive` (
  `command` varbinary(400) NOT NULL,
  `id` bigint(20) NOT NULL,
  `parameter` longblob NOT NULL,
  `headers` mediumblob DEFAULT NULL,
  `priority` tinyint(3) unsigned NOT NULL,
  `created` datetime(6) NOT NULL,
  `next_try` datetime(6) NOT NULL,
  `read_count` bigint(20) NOT NULL,
  `archived` datetime(6) NOT NULL,
  PRIMARY KEY (`command`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC COMMENT='oneq format 1';
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_friendica` (
  `id` int(10) unsigned NOT NULL,
  `headers` mediumblob DEFAULT NULL,
  `read_count` bigint(20) NOT NULL DEFAULT 0,
  `token` bigint(20) NOT NULL DEFAULT 0,
  `next_try` datetime DEFAULT NULL,
  `visible_at` datetime(6) DEFAULT NULL,
  PRIMARY KEY (`id`),
  CONSTRAINT `oneq_friendica_ibfk_1` FOREIGN KEY (`id`) REFERENCES `workerqueue` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC COMMENT='oneq format 1';
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_group_members` (
  `queue_id` bigint(20) NOT NULL,
  `message_id` bigint(20) NOT NULL,
  `name` varbinary(256) NOT NULL,
  `follower` smallint(6) NOT NULL,
  `held_until` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`queue_id`,`message_id`),
  KEY `oneq_group_members_lookup` (`name`,`queue_id`,`follower`,`message_id`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_group_members` VALUES
(392906405545299978,4,0x7265747279696E67,0,0),
(392906405545299978,5,0x7265747279696E67,1,0),
(392906405545299978,6,0x72756E6E696E67,0,0),
(392906405545299978,7,0x72756E6E696E67,1,0),
(392906405545299978,8,0x7265616479,0,0),
(392906405545299978,9,0x7265616479,1,0);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_group_pending` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `queue_id` bigint(20) NOT NULL,
  `name` varbinary(256) NOT NULL,
  `message_id` bigint(20) NOT NULL,
  `due_at` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `oneq_group_pending_lookup` (`queue_id`,`due_at`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_message_groups` (
  `queue_id` bigint(20) NOT NULL,
  `name` varbinary(256) NOT NULL,
  `created_at` bigint(20) NOT NULL,
  PRIMARY KEY (`queue_id`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_message_groups` VALUES
(392906405545299978,0x7265616479,1798684625702910),
(392906405545299978,0x7265747279696E67,1798684625601642),
(392906405545299978,0x72756E6E696E67,1798684625684829);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_message_keys` (
  `queue_id` bigint(20) NOT NULL,
  `name` varbinary(256) NOT NULL,
  `lifetime` smallint(6) NOT NULL DEFAULT 0,
  `message_id` bigint(20) NOT NULL DEFAULT 0,
  `expires_at` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`queue_id`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_message_keys` VALUES
(150445536637446787,0x717565756564,1,2,1798684625519945),
(150445536637446787,0x7265706C616365,3,3,1798684625519945),
(150445536637446787,0x77696E646F77,2,1,2114303825519945);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_migrations` (
  `name` varbinary(64) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_migrations` VALUES
(0x67726F757073),
(0x6B657973),
(0x7265636F726473);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_queues` (
  `name` varbinary(47) NOT NULL,
  `created` datetime(6) NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC COMMENT='oneq format 1';
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_queues` VALUES
(0x636F6E66696775726564,'2026-12-31 02:37:05.323767'),
(0x67726F757073,'2026-12-31 02:37:05.523984'),
(0x6B657973,'2026-12-31 02:37:05.463783');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_records` (
  `queue_id` bigint(20) NOT NULL,
  `name` varbinary(256) NOT NULL,
  `queue_name` varbinary(400) NOT NULL,
  `version` bigint(20) NOT NULL,
  `content` mediumblob NOT NULL,
  PRIMARY KEY (`queue_id`,`name`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_records` VALUES
(8447686333895055,0x6D65746164617461,0x636F6E66696775726564,6898236130158506064,0x7B226F776E6572223A22C3A97175697065227D),
(8447686333895055,0x7363686564756C652F6C656170,0x636F6E66696775726564,2963448640119234261,0x7B2263726F6E223A223020332032392032202A222C227A6F6E65223A224575726F70652F4265726C696E222C226D657373616765223A7B22626F6479223A2264476C6A61773D3D222C2268656164657273223A7B226B696E64223A227265706F7274227D2C226B6579223A227469636B222C2267726F7570223A227469636B73227D2C226E657874223A22323032382D30322D32395430323A30303A30305A227D),
(8447686333895055,0x73657474696E6773,0x636F6E66696775726564,3784589514505040387,0x7B22617263686976655F666F725F6D73223A333630303030302C2267726F75705F636F6E63757272656E6379223A332C22706175736564223A747275652C22726174655F636F756E74223A372C22726174655F7065725F6D73223A36303030302C2274746C5F6D73223A3331353631393230303030307D),
(150445536637446787,0x016B657973,0x6B657973,1,0x01),
(392906405545299978,0x0167726F757073,0x67726F757073,1,0x01);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_removed` (
  `command` varbinary(47) NOT NULL,
  `slot` tinyint(4) NOT NULL,
  `removed` bigint(20) NOT NULL,
  PRIMARY KEY (`command`,`slot`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC COMMENT='oneq format 1';
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_removed` VALUES
(0x6B657973,4,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_subscriptions` (
  `command` varbinary(47) NOT NULL,
  `topic` varbinary(47) NOT NULL,
  `selector` varbinary(1020) NOT NULL,
  `client_id` varbinary(1020) NOT NULL,
  PRIMARY KEY (`command`),
  KEY `topic` (`topic`)
) ENGINE=InnoDB DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC COMMENT='oneq format 1';
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `oneq_workerqueue` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `command` varbinary(47) NOT NULL,
  `parameter` longblob NOT NULL,
  `priority` tinyint(3) unsigned NOT NULL DEFAULT 30,
  `created` datetime(6) NOT NULL,
  `pid` int(10) unsigned NOT NULL DEFAULT 0,
  `executed` datetime(6) NOT NULL DEFAULT '0001-01-01 00:00:00.000000',
  `next_try` datetime(6) NOT NULL,
  `retrial` bigint(20) NOT NULL DEFAULT 0,
  `done` tinyint(1) NOT NULL DEFAULT 0,
  `headers` mediumblob DEFAULT NULL,
  `token` bigint(20) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`) COMMENT 'MERGE_THRESHOLD=10',
  KEY `due` (`done`,`command`,`priority`,`next_try`,`id`,`pid`,`created`) COMMENT 'MERGE_THRESHOLD=10'
) ENGINE=InnoDB AUTO_INCREMENT=11 DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci ROW_FORMAT=DYNAMIC COMMENT='oneq format 1';
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `oneq_workerqueue` VALUES
(2,0x6B657973,'',30,'2026-12-31 02:37:05.519712',0,'0001-01-01 00:00:00.000000','2026-12-31 02:37:05.519712',0,0,0x016F6E65712D6B65790071756575656400,998677537277619011),
(3,0x6B657973,'',30,'2026-12-31 02:37:05.519712',0,'0001-01-01 00:00:00.000000','2026-12-31 02:37:05.519712',0,0,0x016F6E65712D6B6579007265706C616365006F6E65712D6B65792D6D6F6465007265706C61636500,998677537277619011),
(4,0x67726F757073,0x7265747279696E672068656164,30,'2026-12-31 02:37:05.602293',2147487944,'2026-12-31 02:37:05.670160','2036-12-31 02:37:05.680727',0,0,0x016F6E65712D6D7973716C2D6E6F746500312073616D706C65206661696C757265006F6E65712D67726F7570007265747279696E67006F6E65712D74746C0033313536313932303030303000,998677537284423678),
(5,0x67726F757073,0x7265747279696E6720666F6C6C6F776572,30,'2026-12-31 02:37:05.602293',0,'0001-01-01 00:00:00.000000','2226-11-13 02:37:05.602293',0,0,0x016F6E65712D67726F7570007265747279696E6700,998677537284423678),
(6,0x67726F757073,0x72756E6E696E672068656164,30,'2026-12-31 02:37:05.685308',4296,'2026-12-31 02:37:05.691095','2036-12-31 02:37:05.691095',0,0,0x016F6E65712D67726F75700072756E6E696E67006F6E65712D74746C0033313536313932303030303000,998677537284423678),
(7,0x67726F757073,0x72756E6E696E6720666F6C6C6F776572,30,'2026-12-31 02:37:05.685308',0,'0001-01-01 00:00:00.000000','2226-11-13 02:37:05.685308',0,0,0x016F6E65712D67726F75700072756E6E696E6700,998677537284423678),
(8,0x67726F757073,0x72656164792068656164,30,'2026-12-31 02:37:05.703287',0,'0001-01-01 00:00:00.000000','2026-12-31 02:37:05.703287',0,0,0x016F6E65712D67726F7570007265616479006F6E65712D74746C0033313536313932303030303000,998677537284423678),
(9,0x67726F757073,0x726561647920666F6C6C6F776572,30,'2026-12-31 02:37:05.703287',0,'0001-01-01 00:00:00.000000','2226-11-13 02:37:05.703287',0,0,0x016F6E65712D67726F757000726561647900,998677537284423678),
(10,'','',30,'2026-12-31 02:37:05.796670',0,'0001-01-01 00:00:00.000000','2026-12-31 02:37:05.796670',0,1,NULL,0);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `workerqueue` (
  `id` int(10) unsigned NOT NULL AUTO_INCREMENT,
  `command` varchar(100) DEFAULT NULL,
  `parameter` mediumtext DEFAULT NULL,
  `priority` tinyint(3) unsigned NOT NULL DEFAULT 0,
  `created` datetime NOT NULL DEFAULT '0001-01-01 00:00:00',
  `pid` int(10) unsigned NOT NULL DEFAULT 0,
  `executed` datetime NOT NULL DEFAULT '0001-01-01 00:00:00',
  `next_try` datetime NOT NULL DEFAULT '0001-01-01 00:00:00',
  `retrial` tinyint(4) NOT NULL DEFAULT 0,
  `done` tinyint(1) NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`),
  KEY `command` (`command`),
  KEY `done_command_parameter` (`done`,`command`,`parameter`(64)),
  KEY `done_executed` (`done`,`executed`),
  KEY `done_priority_retrial_created` (`done`,`priority`,`retrial`,`created`),
  KEY `done_priority_next_try` (`done`,`priority`,`next_try`),
  KEY `done_pid_next_try` (`done`,`pid`,`next_try`),
  KEY `done_pid_retrial` (`done`,`pid`,`retrial`),
  KEY `done_pid_priority_created` (`done`,`pid`,`priority`,`created`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;
