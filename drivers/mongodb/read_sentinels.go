package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// A search that resumes from the cursor also seeks to the more urgent ranks. If those are empty, the
// server goes on to the next live index entry, over all the dead ones that the cursor was to skip.
// A sentinel is a live entry just before a rank, at which that walk stops. No query matches one.

// sentinelID is the _id of a sentinel. No range of the other documents' IDs includes a subdocument.
type sentinelID struct {
	Part int64 `bson:"q"`
	Rank int32 `bson:"p"`
}

func sentinelIDs(part int64) []sentinelID {
	var ids []sentinelID
	for _, rank := range messageRanks {
		ids = append(ids, sentinelID{part, rank})
	}
	return ids
}

// addSentinels stores those of a part's sentinels that are missing.
func (s *store) addSentinels(ctx context.Context, part int64) error {
	var docs []bson.M
	for _, id := range sentinelIDs(part) {
		docs = append(docs, bson.M{"_id": id, "q": part, "f": false, "p": float64(id.Rank) - 0.5})
	}
	_, err := s.messages.InsertMany(ctx, docs, options.InsertMany().SetOrdered(false))
	if mongo.IsDuplicateKeyError(err) {
		return nil
	}
	return err
}
