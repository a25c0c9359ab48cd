// An agent in Go's standard library. It counts words and finds the longest sentence.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

const name = "go"

type object = map[string]any

var client = http.Client{Timeout: time.Minute}

func work(results json.RawMessage) (object, error) {
	var needs struct{ Sentences []string }
	if json.Unmarshal(results, &needs) != nil || len(needs.Sentences) == 0 {
		return nil, errors.New("results.sentences must be a list of texts")
	}
	words, most, longest := 0, 0, ""
	for _, sentence := range needs.Sentences {
		count := len(strings.Fields(sentence))
		words += count
		if count > most {
			most, longest = count, sentence
		}
	}
	return object{"sentences": len(needs.Sentences), "words": words, "longest": longest}, nil
}

// call repeats until the sidecar answers, which is safe for every call below.
func call(method, path string, body object, reply any) error {
	url := os.Getenv("SIDECAR_URL")
	if url == "" {
		url = "http://127.0.0.1:7400"
	}
	payload, err := json.Marshal(body)
	if err != nil {
		return err
	}
	for {
		request, err := http.NewRequest(method, url+"/v1"+path, bytes.NewReader(payload))
		if err != nil {
			return err
		}
		if token := os.Getenv("SIDECAR_API_TOKEN"); token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		var text []byte
		response, err := client.Do(request)
		if err == nil {
			text, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		switch {
		case err != nil || response.StatusCode == 503:
			log.Println("waiting for the sidecar at", url)
			time.Sleep(time.Second)
		case response.StatusCode == 409: // the delivery is no longer ours
			log.Println("dropping the work")
			return nil
		case response.StatusCode >= 300:
			return fmt.Errorf("%d %s", response.StatusCode, text)
		default:
			return json.Unmarshal(text, &reply)
		}
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	// A delivery that is lost on its way here comes again after ack_timeout, so keep that near the work's length.
	must(call("PATCH", "/subscriptions/"+name, object{"ack_timeout": "30s", "max_attempts": 3}, nil))
	for {
		var next struct {
			Deliveries []struct {
				ID      string
				Results json.RawMessage // decoded in work, so that bad input is a nack and not a crash
			}
		}
		must(call("POST", "/subscriptions/"+name+"/next?wait=30", object{}, &next))
		for _, delivery := range next.Deliveries {
			result, err := work(delivery.Results)
			if err == nil {
				err = call("POST", "/deliveries/"+delivery.ID+"/ack", object{"result": result}, nil)
			}
			if err != nil { // the work failed, or its result was refused
				must(call("POST", "/deliveries/"+delivery.ID+"/nack", object{"error": err.Error()}, nil))
			}
		}
	}
}
