//! Lists the objects of one kind, page by page.
//!
//! A server sends a page's metadata before its items. So in a long list it can be preparing the next page, while this one is
//! still arriving and being parsed.

use std::{fmt::Debug, pin::Pin, time::Duration};

use futures::{AsyncRead, AsyncReadExt, future::OptionFuture};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::{
    Api, Resource,
    api::{ListParams, ObjectList},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Cluster, Error, REQUEST_TIME};
use crate::model::clock;

/// A list's pages grow while they come quickly, since each costs a round trip.
pub const FIRST_PAGE: u32 = 250;
const LARGEST_PAGE: u32 = 4000;
const QUICK_PAGE: Duration = Duration::from_secs(1);
/// Enough of a page to hold its metadata.
const HEAD_BYTES: u64 = 2048;

pub trait Listed: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug {}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug> Listed for K {}

/// A page that has begun to arrive.
struct Arriving {
    head: Vec<u8>,
    rest: Pin<Box<dyn AsyncRead + Send>>,
}

impl Arriving {
    /// The next page's token, if there is one and it came before the items.
    fn token(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ListMeta,
        }
        let text = String::from_utf8_lossy(&self.head);
        let (before_items, _) = text.split_once(r#","items":"#)?;
        token(&serde_json::from_str::<Head>(&format!("{before_items}}}")).ok()?.metadata)
    }

    async fn finish<K: Listed>(self) -> Option<ObjectList<K>> {
        let Self { head: mut whole, mut rest } = self;
        clock::within(REQUEST_TIME, rest.read_to_end(&mut whole)).await?.ok()?;
        serde_json::from_slice(&whole).ok()
    }
}

fn token(metadata: &ListMeta) -> Option<String> {
    metadata.continue_.clone().filter(|token| !token.is_empty())
}

impl Cluster {
    pub(super) async fn list<K: Listed>(&self, filter: ListParams) -> Result<Vec<K>, Error> {
        let mut items = Vec::new();
        self.each(filter, |item| items.push(item)).await?;
        Ok(items)
    }

    /// Lists in every namespace, and returns the list's version. A field selector can narrow it to one namespace.
    pub(super) async fn each<K: Listed>(
        &self,
        filter: ListParams,
        mut visit: impl FnMut(K),
    ) -> Result<Option<String>, Error> {
        let mut size = FIRST_PAGE;
        let mut page = filter;
        while size < LARGEST_PAGE {
            page.limit = Some(size);
            let stopwatch = clock::Stopwatch::start();
            let list = self.whole_page(&page).await?;
            if stopwatch.elapsed() < QUICK_PAGE {
                size *= 4;
            }
            list.items.into_iter().for_each(&mut visit);
            match token(&list.metadata) {
                Some(token) => page = page.continue_token(&token),
                None => return Ok(list.metadata.resource_version),
            }
        }
        // Boxed, because few lists come this far, and every caller's future would be the larger for it.
        Box::pin(self.overlapping_pages(page.limit(LARGEST_PAGE), visit)).await
    }

    /// The rest of a list, from `page` on.
    async fn overlapping_pages<K: Listed>(
        &self,
        mut page: ListParams,
        mut visit: impl FnMut(K),
    ) -> Result<Option<String>, Error> {
        let mut arriving = self.begin_page::<K>(&page).await?;
        loop {
            let foreseen = arriving.token();
            let ahead = foreseen.as_ref().map(|token| page.clone().continue_token(token));
            let next = OptionFuture::from(ahead.as_ref().map(|ahead| self.begin_page::<K>(ahead)));
            let (next, list) = tokio::join!(next, arriving.finish());
            // A page that broke off is asked for again, of whichever server answers.
            let list = match list {
                Some(list) => list,
                None => self.whole_page(&page).await?,
            };
            list.items.into_iter().for_each(&mut visit);
            let Some(token) = token(&list.metadata) else { return Ok(list.metadata.resource_version) };
            page = page.continue_token(&token);
            arriving = match next.filter(|_| foreseen == Some(token)) {
                Some(next) => next?,
                None => self.begin_page::<K>(&page).await?,
            };
        }
    }

    async fn whole_page<K: Listed>(&self, page: &ListParams) -> Result<ObjectList<K>, Error> {
        self.read(|client| async move { Api::<K>::all(client).list(page).await }).await
    }

    async fn begin_page<K: Listed>(&self, page: &ListParams) -> Result<Arriving, Error> {
        self.read(|client| async move {
            let request = Request::new(K::url_path(&(), None)).list(page).map_err(kube::Error::BuildRequest)?;
            let mut rest = Box::pin(client.request_stream(request).await?);
            let mut head = Vec::new();
            (&mut rest).take(HEAD_BYTES).read_to_end(&mut head).await.map_err(kube::Error::ReadEvents)?;
            Ok(Arriving { head, rest })
        })
        .await
    }
}
