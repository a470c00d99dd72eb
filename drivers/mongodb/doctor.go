package mongodb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// Examine checks the deployment for oneq doctor.
func (s *store) Examine(ctx context.Context) (findings []doctor.Finding, _ error) {
	for _, check := range []func(context.Context) ([]doctor.Finding, error){s.examineDeployment, s.examinePrivileges, s.examineSchema, s.examineWrites} {
		found, err := check(ctx)
		if findings = append(findings, found...); err != nil {
			return findings, err
		}
	}
	clock, err := doctor.CheckClock(func() (time.Time, error) {
		server, err := s.hello(ctx)
		return server.LocalTime.Time(), err
	})
	if err != nil {
		return findings, err
	}
	return append(findings, clock), nil
}

func (s *store) examineWrites(ctx context.Context) ([]doctor.Finding, error) {
	const timeout = 15 * time.Second
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if _, err := s.CheckHealth(limited, driver.CheckHealthRequest{}); err != nil {
		return []doctor.Finding{{
			Severity: doctor.Problem, Area: doctor.Connection, Detail: "a write did not reach a majority of the members: " + err.Error(),
			Remedy: "start the members that are down, and check them with rs.status()",
		}}, ctx.Err()
	}
	return doctor.OrOK(nil, doctor.Connection, "a majority of the members accepts writes"), nil
}

func (s *store) examineDeployment(ctx context.Context) ([]doctor.Finding, error) {
	examine := s.examineSet
	if s.sharded {
		examine = s.examineShards
	}
	findings, err := examine(ctx)
	if hasCode(err, codeUnauthorized) {
		findings, err = append(findings, doctor.Finding{
			Severity: doctor.Warning, Area: doctor.Settings, Detail: "this user may not read the members' configuration and state, so they were not checked",
			Remedy: "run oneq doctor once as a user who has the role clusterMonitor too",
		}), nil
	}
	if err != nil {
		return findings, err
	}
	return doctor.OrOK(findings, doctor.Settings, "the deployment keeps working after the loss of any one member"), nil
}

func tooFewMembers(set string, members int) []doctor.Finding {
	if members >= 3 {
		return nil
	}
	return []doctor.Finding{{
		Severity: doctor.Warning, Area: doctor.Settings,
		Detail: fmt.Sprintf("the replica set %s keeps data on %d of the 3 members that it needs to work without one of them", set, members),
		Remedy: `add members with rs.add("HOST:PORT")`,
	}}
}

func (s *store) examineSet(ctx context.Context) ([]doctor.Finding, error) {
	server, err := s.hello(ctx)
	if err != nil {
		return nil, err
	}
	findings := tooFewMembers(server.SetName, len(server.Hosts)+len(server.Passives))
	if len(server.Arbiters) > 0 {
		findings = append(findings, doctor.Finding{
			Severity: doctor.Problem, Area: doctor.Settings,
			Detail: "the set has an arbiter, so it can keep a primary while no write reaches a majority, and every call then stalls",
			Remedy: fmt.Sprintf("replace it with a member that keeps data: rs.remove(%q), then rs.add", server.Arbiters[0]),
		})
	}
	var set struct {
		Config struct {
			Journaled bool `bson:"writeConcernMajorityJournalDefault"`
		} `bson:"config"`
		Members []struct {
			Name  string `bson:"name"`
			State string `bson:"stateStr"`
		} `bson:"members"`
	}
	for _, name := range []string{"replSetGetConfig", "replSetGetStatus"} {
		if err := s.admin().RunCommand(ctx, command(name, 1, nil)).Decode(&set); err != nil {
			return findings, err
		}
	}
	if !set.Config.Journaled {
		findings = append(findings, doctor.Finding{
			Severity: doctor.Problem, Area: doctor.Settings,
			Detail: "writeConcernMajorityJournalDefault is false, so a power cut can lose writes that a majority acknowledged",
			Remedy: "c = rs.conf(); c.writeConcernMajorityJournalDefault = true; rs.reconfig(c)",
		})
	}
	for _, m := range set.Members {
		if !slices.Contains([]string{"PRIMARY", "SECONDARY", "ARBITER"}, m.State) {
			findings = append(findings, doctor.Finding{
				Severity: doctor.Warning, Area: doctor.Settings, Detail: fmt.Sprintf("the member %s is in the state %s", m.Name, m.State),
				Remedy: "start that member, or wait until rs.status() shows it as SECONDARY",
			})
		}
	}
	return findings, nil
}

func (s *store) examineShards(ctx context.Context) (findings []doctor.Finding, _ error) {
	var list struct {
		Shards []struct {
			// Host has the form SET/HOST,HOST.
			Host string `bson:"host"`
		} `bson:"shards"`
	}
	err := s.admin().RunCommand(ctx, command("listShards", 1, nil)).Decode(&list)
	for _, shard := range list.Shards {
		set, hosts, _ := strings.Cut(shard.Host, "/")
		findings = append(findings, tooFewMembers(set, 1+strings.Count(hosts, ","))...)
	}
	return findings, err
}

func (s *store) examineSchema(ctx context.Context) (findings []doctor.Finding, _ error) {
	steps, err := s.missingSteps(ctx)
	if err != nil {
		return nil, err
	}
	for _, step := range steps {
		f := doctor.Finding{Severity: doctor.Problem, Area: doctor.Schema, Detail: "calls can fail until this step of the setup is done: " + step.name, Remedy: "oneq migrate"}
		if step.optional {
			f.Severity, f.Detail = doctor.Warning, "one shard does all the work until this step of the setup is done: "+step.name
		}
		findings = append(findings, f)
	}
	return doctor.OrOK(findings, doctor.Schema, "every collection and index is there"), nil
}

func (s *store) examinePrivileges(ctx context.Context) ([]doctor.Finding, error) {
	var findings []doctor.Finding
	missing, err := s.missingPrivileges(ctx)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		findings = []doctor.Finding{{Severity: doctor.Problem, Area: doctor.Privileges, Detail: "this user lacks " + strings.Join(missing, ", "), Remedy: s.grantAdvice()}}
	}
	return doctor.OrOK(findings, doctor.Privileges, "this user may use every feature"), nil
}

// checkMayCreate is Create with DryRun. A queue is only documents, so making one takes no
// privilege that using one does not.
func (s *store) checkMayCreate(ctx context.Context) error {
	missing, err := s.missingPrivileges(ctx)
	missing = slices.DeleteFunc(missing, func(m string) bool {
		return !strings.HasSuffix(m, queuesName) && !strings.HasSuffix(m, messagesName)
	})
	if len(missing) > 0 {
		return fmt.Errorf("this user lacks %s: %s", strings.Join(missing, ", "), s.grantAdvice())
	}
	return err
}

func (s *store) grantAdvice() string {
	return fmt.Sprintf(`as an administrator, run db.grantRolesToUser("USER", [{role: "readWrite", db: %q}]), or oneq migrate --grant ROLE`, s.db.Name())
}

type privilege struct {
	Resource struct {
		// DB and Collection are nil for the cluster, and empty for all.
		DB         *string `bson:"db"`
		Collection *string `bson:"collection"`
		Any        bool    `bson:"anyResource"`
	} `bson:"resource"`
	Actions []string `bson:"actions"`
}

func (p privilege) allows(action, db, collection string) bool {
	matches := func(pattern *string, name string) bool { return pattern != nil && (*pattern == "" || *pattern == name) }
	return (p.Resource.Any || matches(p.Resource.DB, db) && matches(p.Resource.Collection, collection)) &&
		(slices.Contains(p.Actions, action) || slices.Contains(p.Actions, "anyAction"))
}

// missingPrivileges returns texts such as "insert on oneq_queues".
func (s *store) missingPrivileges(ctx context.Context) (missing []string, _ error) {
	var status struct {
		Auth struct {
			Users      []bson.Raw  `bson:"authenticatedUsers"`
			Privileges []privilege `bson:"authenticatedUserPrivileges"`
		} `bson:"authInfo"`
	}
	// With no user the server checks no privileges, or the store would not have opened.
	if err := s.db.RunCommand(ctx, command("connectionStatus", 1, bson.M{"showPrivileges": true})).Decode(&status); err != nil || len(status.Auth.Users) == 0 {
		return nil, err
	}
	for _, c := range schema {
		for _, action := range dataActions {
			if !slices.ContainsFunc(status.Auth.Privileges, func(p privilege) bool { return p.allows(action, s.db.Name(), c.name) }) {
				missing = append(missing, action+" on "+c.name)
			}
		}
	}
	return missing, nil
}
