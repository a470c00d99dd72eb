package jeus

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// examineFollowers finds parked messages that no group will promote, as after a restore that
// left out the side tables.
func (s *session) examineFollowers(ctx context.Context) ([]doctor.Finding, error) {
	parked := fmt.Sprintf(`dm_archived_at = %d AND dm_status IN {queued} AND %s AND dt_lvid IN (SELECT d.dt_lvid FROM {dest} d WHERE d.dt_valid)`,
		inGroup, sidetable.ParkedSQL("dm_visible_at", "{now}"))
	lost := parked + ` AND NOT EXISTS (SELECT 1 FROM ` + s.sideConfig().MemberTable() + ` g WHERE g.queue_id = {dmsg}.dt_id AND g.message_id = dm_id)`
	var count int64
	_, err := s.queryOne(ctx, stmt(`SELECT COUNT(*) FROM {dmsg} WHERE `+lost), &count)
	if isNoTable(err) {
		lost = parked
		_, err = s.queryOne(ctx, stmt(`SELECT COUNT(*) FROM {dmsg} WHERE `+lost), &count)
	}
	if isDenied(err) {
		// MySQL also says this of a missing table, to an account with grants on single tables.
		return nil, nil
	} else if count == 0 || err != nil {
		return nil, err
	}
	return []doctor.Finding{{
		Severity: doctor.Problem, Area: doctor.Schema,
		Detail: fmt.Sprintf("%d blocked messages have lost their groups: restore the tables %s_mq_*, or release the messages out of order", count, s.prefix),
		Remedy: s.markers.Replace(fmt.Sprintf(`UPDATE {dmsg} SET dm_visible_at = dm_visible_at - %d WHERE %s`, sidetable.ParkedFor.Microseconds(), lost)),
	}}, nil
}
