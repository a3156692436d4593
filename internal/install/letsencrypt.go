package install

import "time"

// The directories of Let's Encrypt.
const (
	LetsEncrypt        = "https://acme-v02.api.letsencrypt.org/directory"
	LetsEncryptStaging = "https://acme-staging-v02.api.letsencrypt.org/directory"
)

// NewNamesWarning is the count of a tailnet's new certificates in NewNamesPeriod from which users are told of NewNamesLimit.
const NewNamesWarning = 40

// NewNamesPeriod is the time over which Let's Encrypt counts new names.
const NewNamesPeriod = 7 * 24 * time.Hour

// NewNamesLimit states Let's Encrypt's limit, and the ways around it.
const NewNamesLimit = "Let's Encrypt certifies 50 new names a week for a whole tailnet, and then one every 202 minutes: " +
	"serve several apps as paths of one name, name certificates of your own, " +
	"or give tests a ProxyClass with useLetsEncryptStagingEnvironment"
