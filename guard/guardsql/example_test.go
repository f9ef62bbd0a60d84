package guardsql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/guard/guardsql/guardsqlite"
)

func Example() {
	orders, err := guard.New(guard.Config{Name: "orders", MaxInFlight: 1, Timeout: 10 * time.Second})
	if err != nil {
		log.Print(err)
		return
	}
	// For a server: guardsql.Open(orders, "pgx", url), or OpenDB with a connector.
	db, err := guardsqlite.Open(orders, ":memory:")
	if err != nil {
		log.Print(err)
		return
	}
	defer db.Close()

	ctx := context.Background()
	err = guardsql.Tx(ctx, db, nil, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "CREATE TABLE orders (id INT PRIMARY KEY, state TEXT)"); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (1, 'paid')")
		return err
	})
	fmt.Println("transaction:", guard.OutcomeOf(err))

	_, err = db.ExecContext(ctx, "INSERT INTO orders VALUES (1, 'new')")
	fmt.Println("insert:", guard.OutcomeOf(err), guardsql.IsDuplicate(err))

	_, err = guardsql.Update(ctx, db, "UPDATE orders SET state = 'paid' WHERE id = ? AND state = 'new'", 1)
	fmt.Println("update:", guard.OutcomeOf(err), errors.Is(err, guardsql.ErrConflict))
	// Output:
	// transaction: ok
	// insert: declined true
	// update: declined true
}

func ExamplePoolSize() {
	// 2,000 connections, 20% held back, 25 replicas at the peak of a rollout.
	fmt.Println(guardsql.PoolSize(2000, 0.2, 25))
	// Output: 64
}
