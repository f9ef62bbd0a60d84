package guardsqlite_test

import (
	"fmt"
	"log"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql/guardsqlite"
)

func ExampleOpen() {
	reports, err := guard.New(guard.Config{Name: "reports", MaxInFlight: 1, Timeout: 50 * time.Millisecond})
	if err != nil {
		log.Print(err)
		return
	}
	db, err := guardsqlite.Open(reports, ":memory:")
	if err != nil {
		log.Print(err)
		return
	}
	defer db.Close()

	_, err = db.Exec("WITH RECURSIVE endless(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM endless) SELECT MAX(n) FROM endless")
	fmt.Println(guard.OutcomeOf(err))
	// Output: timeout
}
